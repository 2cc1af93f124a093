#include "backends/plugins/plugin_argument.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "support/errors.hpp"

namespace sdpa {

bool looks_like_plugin(const std::string& argument) {
  return argument.ends_with(".so") || argument.ends_with(".py") ||
         argument.find(".so.") != std::string::npos || argument.find(".py:") != std::string::npos;
}

bool looks_like_module(const std::string& argument) {
  const std::string target = argument.substr(argument.find('=') + 1);
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter >= 0x80 || letter == '_' || letter == '.' || letter == ':';
  };
  return !looks_like_plugin(argument) && split(target, ':').size() == 2 &&
         std::ranges::count(target, ':') == 1 && std::ranges::all_of(target, fits);
}

PluginArgument parse_plugin_argument(const std::string& argument) {
  if (std::error_code ignored; looks_like_module(argument) && !std::filesystem::exists(argument, ignored)) {
    const std::size_t equals = argument.find('=');
    const std::vector<std::string> parts = split(argument.substr(equals + 1), ':');
    return {equals == std::string::npos || equals == 0 ? parts[1] : argument.substr(0, equals), parts[0],
            parts[1]};
  }
  PluginArgument plugin{.file = argument};
  std::error_code error;
  if (const std::size_t end = argument.rfind(".py:"); end != std::string::npos) {
    plugin.file = argument.substr(0, end + 3);
    plugin.name = plugin.function = argument.substr(end + 4);
  }
  // A path may have an equals sign of its own.
  if (const std::size_t equals = plugin.file.find_first_of("=/");
      equals != std::string::npos && equals > 0 && plugin.file[equals] == '=' &&
      !std::filesystem::exists(plugin.file, error)) {
    plugin.name = plugin.file.substr(0, equals);
    plugin.file.erase(0, equals + 1);
  }
  if (!std::filesystem::is_regular_file(plugin.file, error)) {
    throw InputError(fmt::format(
        "cannot load the plugin {}: {}. Accepted: LIB.so, FILE.py:FUNCTION, package.module:FUNCTION",
        printable(plugin.file), error ? error.message() : "it is not a file"));
  }
  if (plugin.file.ends_with(".py") && plugin.function.empty())
    throw InputError(fmt::format("{0} needs the name of a function, as in {0}:mine", printable(plugin.file)));
  plugin.file = std::filesystem::absolute(plugin.file);
  return plugin;
}

}  // namespace sdpa
