// What the word for a backend means. Every command reads it here, and the Python package passes it on unread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sdpa {

enum class BackendKind : std::uint8_t {
  // Built in, and named in any case of letters.
  own,
  onednn,
  python_peer,
  // Plugins, each perhaps after LABEL=.
  library,      ///< LIB.so
  python_file,  ///< FILE.py:FUNCTION
  module,       ///< package.module:FUNCTION
  // Neither.
  other_path,
  unknown,  ///< "torch:flsah" is a misspelt name, and no module's function.
};

BackendKind kind_of_backend(const std::string& word);
bool is_built_in_backend(const std::string& word);
bool names_a_plugin(const std::string& word);
/// True of a plugin and a Python peer: they can use a GPU on which our kernels cannot run.
bool brings_its_own_kernels(const std::string& word);
std::vector<std::string> built_in_backend_names();

struct PluginArgument {
  std::string name;      ///< Empty for a library that keeps its own.
  std::string file;      ///< Absolute, or a module's name.
  std::string function;  ///< Empty for a library.
};

/// For a word that must be a plugin, so any other file is taken for a library. Throws an InputError if the
/// file is not there, or a Python file has no function named.
PluginArgument parse_plugin_argument(const std::string& argument);

/// The same for the value of --mask-mod, which must be a Python function.
PluginArgument parse_mask_argument(const std::string& argument);

struct Labelled {
  std::string label;
  std::string value;
};

/// "LABEL"=VALUE. In double quotes, with \" and \\, a label may hold any character.
std::optional<Labelled> split_quoted_label(const std::string& text);
/// That, or LABEL=PATH, or a path alone, which may have an equals sign of its own.
Labelled split_labelled_path(const std::string& text);
/// What those two read back. The label may be empty.
std::string with_label(const std::string& label, const std::string& value);

}  // namespace sdpa
