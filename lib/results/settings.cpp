#include "results/settings.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

std::string text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return dump_json(value);
  std::vector<std::string> parts;
  for (const Json& element : value) parts.push_back(text_of(element));
  return join(parts, ", ");
}

void flatten(const Json& object, const std::string& prefix, Settings& settings) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object()) {
      flatten(value, prefix + key + ".", settings);
    } else if (!value.is_null()) {
      settings[prefix + key] = text_of(value);
    }
  }
}

}  // namespace

Settings settings_of(const Results& results) {
  Settings settings;
  flatten(parse_json(results.config, "config"), "", settings);
  settings.try_emplace("timing.timer", "events");  // The first release had no other.
  return settings;
}

std::vector<std::string> backends_in_config(const Results& results) {
  std::vector<std::string> names;
  for (const Json& name : parse_json(results.config, "config").value("backends", Json::array()))
    names.push_back(text_of(name));
  return names;
}

Settings settings_of(const Environment& environment) {
  Settings settings = environment.details;
  if (!environment.sdpa_bench.empty()) settings["sdpa_bench"] = environment.sdpa_bench;
  if (!environment.device.empty()) settings["device"] = environment.device;
  if (environment.threads > 0) settings["threads"] = std::to_string(environment.threads);
  if (environment.emulated) settings["emulated"] = "true";
  return settings;
}

std::string setting(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

std::vector<std::string> differences(const Settings& before, const Settings& after,
                                     const std::vector<std::string>& names) {
  const auto shown = [](const std::string& value) { return value.empty() ? "not set" : in_quotes(value); };
  std::vector<std::string> lines;
  for (const std::string& name : names) {
    const std::string first = setting(before, name);
    const std::string second = setting(after, name);
    if (first != second)
      lines.push_back(fmt::format("{}: {}, then {}", printable(name), shown(first), shown(second)));
  }
  return lines;
}

std::vector<std::string> differences(const Settings& before, const Settings& after) {
  std::vector<std::string> names;
  for (const auto& [name, value] : before) names.push_back(name);
  for (const auto& [name, value] : after) {
    if (!before.contains(name)) names.push_back(name);
  }
  return differences(before, after, names);
}

std::string config_without(const std::string& config, const std::string& key) {
  Json object = parse_json(config, "config");
  object.erase(key);
  return dump_json(object);
}

}  // namespace sdpa
