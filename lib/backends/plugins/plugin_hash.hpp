// Tells one build of a C plugin from the next, which its own description seldom does.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sdpa {

/// The paths of this process's shared libraries.
std::vector<std::string> loaded_libraries();

/// Of the plugin's file and of the libraries that came with it, but for the system's own.
std::string plugin_hash(const std::filesystem::path& library, const std::vector<std::string>& loaded_before);

}  // namespace sdpa
