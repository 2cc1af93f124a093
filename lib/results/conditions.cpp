#include "results/conditions.hpp"

#include <algorithm>

#include "results/settings.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// Under the names that they have in a results file.
Settings named(const Conditions& conditions) {
  return {{"device", conditions.device},
          {"device_generation", conditions.device_generation},
          {"emulated", conditions.emulated ? "true" : "false"},
          {"threads", conditions.threads > 0 ? std::to_string(conditions.threads) : ""},
          {"timing.cache", conditions.cache},
          {"timing.cuda_graph", conditions.cuda_graph ? "true" : "false"},
          {"timing.timer", conditions.timer}};
}

}  // namespace

Conditions::Conditions(const Environment& environment, const std::string& config)
    : device(environment.device),
      device_generation(setting(environment.details, "device_generation")),
      emulated(environment.emulated),
      threads(environment.threads) {
  const Settings settings = settings_of(Results{.config = config});
  cache = setting(settings, "timing.cache");
  cuda_graph = setting(settings, "timing.cuda_graph") == "true";
  timer = setting(settings, "timing.timer");
}

std::vector<std::string> differences(const Conditions& before, const Conditions& after) {
  return differences(named(before), named(after));
}

std::vector<std::string> changes_within_a_run(const Environment& before, const Environment& after) {
  std::vector<std::string> lines = differences(Conditions(before), Conditions(after));
  std::ranges::move(
      differences(settings_of(before), settings_of(after), {"instruction_set", "sdpa_bench", "commit"}),
      std::back_inserter(lines));
  return lines;
}

std::vector<std::string> distinctions(const std::vector<Conditions>& all) {
  std::vector<Settings> settings(all.size());
  std::ranges::transform(all, settings.begin(), named);
  std::vector<std::string> texts;
  for (const Settings& own : settings) {
    std::vector<std::string> parts;
    for (const auto& entry : own) {
      const auto differs = [&](const Settings& other) { return other.at(entry.first) != entry.second; };
      if (std::ranges::any_of(settings, differs)) parts.push_back(entry.first + '=' + entry.second);
    }
    texts.push_back(join(parts, ", "));
  }
  return texts;
}

}  // namespace sdpa
