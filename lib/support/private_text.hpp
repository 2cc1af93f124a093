// What may go into a file that people share: no absolute path of the user's, and no environment value.
#pragma once

#include <string>

namespace sdpa {

/// Relative to the working folder if it lies there or beside it in the home folder, else from "~", else its
/// last name alone.
std::string shareable_path(const std::string& path);

/// Shortens each absolute path in a text as shareable_path does. The system's own stay.
std::string without_private_paths(std::string text);

/// The same, and each environment value of eight or more characters becomes its variable's name. For what a
/// backend has said.
std::string without_private_text(std::string text);

}  // namespace sdpa
