// What --plugin takes: LIB.so, FILE.py:FUNCTION or package.module:FUNCTION, each perhaps after NAME=.
#pragma once

#include <string>

namespace sdpa {

struct PluginArgument {
  std::string name;      ///< Empty for a library that keeps its own.
  std::string file;      ///< Absolute, or a module's name.
  std::string function;  ///< Empty for a library.
};

/// By a file's ending.
bool looks_like_plugin(const std::string& argument);
bool looks_like_module(const std::string& argument);
/// Throws an InputError if the file is not there, or a Python file has no function named.
PluginArgument parse_plugin_argument(const std::string& argument);

}  // namespace sdpa
