// A run's `config` and `environment` as text, for showing them and for telling how two differ.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "results/results.hpp"

namespace sdpa {

/// Values as text under dotted names, such as "timing.cache". A list is joined by commas; null is left out.
using Settings = std::map<std::string, std::string>;

Settings settings_of(const Results& results);
Settings settings_of(const Environment& environment);
/// As the config lists them. A label may hold commas, so they cannot be had from the settings' text.
std::vector<std::string> backends_in_config(const Results& results);
/// Empty if it is absent.
std::string setting(const Settings& settings, const std::string& name);

/// One `name: "before", then "after"` for each of `names` that differs.
std::vector<std::string> differences(const Settings& before, const Settings& after,
                                     const std::vector<std::string>& names);
/// The same over every name.
std::vector<std::string> differences(const Settings& before, const Settings& after);

/// The config without one of its top-level keys.
std::string config_without(const std::string& config, const std::string& key);

}  // namespace sdpa
