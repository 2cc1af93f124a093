#include "run/backend_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include "backends/own_backends.hpp"
#include "backends/peers/peers.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool is_module_and_function(const std::string& text) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter >= 0x80 || letter == '_' || letter == '.' || letter == ':';
  };
  return split(text, ':').size() == 2 && std::ranges::count(text, ':') == 1 &&
         std::ranges::all_of(text, fits);
}

struct PluginWord {
  std::optional<BackendKind> kind;  ///< Empty if the word does not have a plugin's form.
  PluginArgument parts;             ///< Its name is the label that was given.
};

PluginWord split_plugin_word(const std::string& word) {
  const auto quoted = split_quoted_label(word);
  std::string target = quoted ? quoted->value : word;
  std::string function;
  if (const std::size_t end = target.rfind(".py:"); end != std::string::npos) {
    function = target.substr(end + 4);
    target.resize(end + 3);
  }
  const auto [label, file] = quoted ? Labelled{quoted->label, target} : split_labelled_path(target);
  if (file.ends_with(".py")) return {BackendKind::python_file, {label, file, function}};
  if (file.ends_with(".so") || file.find(".so.") != std::string::npos)
    return {BackendKind::library, {label, file}};
  if (is_module_and_function(file) && !path_exists(file)) {
    const std::vector<std::string> parts = split(file, ':');
    return {BackendKind::module, {label, parts[0], parts[1]}};
  }
  return {std::nullopt, {label, file}};
}

/// Such as "torch:", which is no module for a plugin.
bool starts_like_a_built_in_name(const std::string& word) {
  const std::string library = lowercase(word.substr(0, word.find(':') + 1));
  return std::ranges::any_of(built_in_backend_names(),
                             [&](const std::string& name) { return name.starts_with(library); });
}

}  // namespace

BackendKind kind_of_backend(const std::string& word) {
  const std::string name = lowercase(word);
  if (find_own_backend(name) != nullptr) return BackendKind::own;
  if (name == "onednn") return BackendKind::onednn;
  if (std::ranges::count(python_backend_names(), name) != 0) return BackendKind::python_peer;
  const auto [kind, parts] = split_plugin_word(word);
  if (kind)
    return kind == BackendKind::module && starts_like_a_built_in_name(word) ? BackendKind::unknown : *kind;
  // A label says that a file is meant, but flash:hopper[tiles=...] has none.
  const bool is_labelled =
      word.starts_with('"') || (!parts.name.empty() && parts.name.find('[') == std::string::npos);
  return is_labelled || word.find('/') != std::string::npos || path_exists(word) ? BackendKind::other_path
                                                                                 : BackendKind::unknown;
}

bool is_built_in_backend(const std::string& word) {
  return kind_of_backend(word) <= BackendKind::python_peer;
}

bool names_a_plugin(const std::string& word) {
  const BackendKind kind = kind_of_backend(word);
  return kind >= BackendKind::library && kind <= BackendKind::module;
}

bool brings_its_own_kernels(const std::string& word) {
  return names_a_plugin(word) || kind_of_backend(word) == BackendKind::python_peer;
}

std::vector<std::string> built_in_backend_names() {
  std::vector<std::string> names(own_backends().size());
  std::ranges::transform(own_backends(), names.begin(), &Implementation::name);
  names.emplace_back("onednn");
  names.insert(names.end(), python_backend_names().begin(), python_backend_names().end());
  return names;
}

PluginArgument parse_plugin_argument(const std::string& argument) {
  auto [kind, plugin] = split_plugin_word(argument);
  const std::string target = kind == BackendKind::module ? plugin.file + ':' + plugin.function : plugin.file;
  if (is_built_in_backend(target) && !path_exists(target)) {
    throw InputError(
        fmt::format("{} is built in, and no plugin; it runs under its own name only", in_quotes(target)));
  }
  if (plugin.name.empty()) plugin.name = plugin.function;
  if (kind == BackendKind::module) return plugin;
  if (std::error_code error; !std::filesystem::is_regular_file(plugin.file, error)) {
    throw InputError(fmt::format(
        "cannot load the plugin {}: {}. Accepted: LIB.so, FILE.py:FUNCTION, package.module:FUNCTION",
        printable(plugin.file), error ? error.message() : "it is not a file"));
  }
  if (kind == BackendKind::python_file && plugin.function.empty())
    throw InputError(fmt::format("{0} needs the name of a function, as in {0}:mine", printable(plugin.file)));
  plugin.file = std::filesystem::absolute(plugin.file);
  return plugin;
}

PluginArgument parse_mask_argument(const std::string& argument) {
  auto [kind, mask] = split_plugin_word(argument);
  if (mask.function.empty() || !mask.name.empty())
    throw InputError(
        fmt::format("got {}, expected FILE.py:FUNCTION or package.module:FUNCTION", in_quotes(argument)));
  if (kind == BackendKind::module) return mask;
  if (!path_exists(mask.file)) throw InputError(fmt::format("there is no file {}", printable(mask.file)));
  mask.file = std::filesystem::absolute(mask.file);
  return mask;
}

std::optional<Labelled> split_quoted_label(const std::string& text) {
  std::istringstream stream(text);
  std::string label;
  if (!text.starts_with('"') || !(stream >> std::quoted(label)) || stream.get() != '=') return std::nullopt;
  return Labelled{label, text.substr(static_cast<std::size_t>(stream.tellg()))};
}

Labelled split_labelled_path(const std::string& text) {
  if (const auto quoted = split_quoted_label(text)) return *quoted;
  const std::size_t equals = text.find_first_of("=/");
  if (equals == std::string::npos || text[equals] != '=' || path_exists(text)) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::string with_label(const std::string& label, const std::string& value) {
  if (label.empty()) return value;
  if (label.find_first_of("=/\"") == std::string::npos) return label + '=' + value;
  return (std::ostringstream() << std::quoted(label) << '=' << value).str();
}

}  // namespace sdpa
