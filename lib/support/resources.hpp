// The files that ship beside the program: the oneDNN plugin and the Python worker.
#pragma once

#include <filesystem>
#include <optional>

namespace sdpa {

/// In lib/sdpa-bench, below the executable's folder (a build) or beside it (an installation).
std::optional<std::filesystem::path> resource_path(const std::filesystem::path& name);

}  // namespace sdpa
