// What --plugin takes: [NAME=]LIB.so or [NAME=]FILE.py:FUNCTION.
#pragma once

#include <string>

namespace sdpa {

struct PluginArgument {
  std::string name;      ///< Empty for a library that keeps its own.
  std::string file;      ///< Absolute.
  std::string function;  ///< Empty for a library.
};

bool looks_like_plugin(const std::string& argument);
/// Throws an InputError if the file is not there, or a Python file has no function named.
PluginArgument parse_plugin_argument(const std::string& argument);

}  // namespace sdpa
