// What makes two runs comparable.
#pragma once

#include <string>
#include <vector>

#include "results/results.hpp"

namespace sdpa {

/// What moves a time besides the code. Times may be compared only under equal conditions.
struct Conditions {
  std::string device;
  std::string device_generation;
  bool emulated = false;
  int threads = 0;
  std::string cache;
  bool cuda_graph = false;
  std::string timer;

  /// `environment` is the run's own, or that of one of its shards. `config` is as in Results.
  explicit Conditions(const Environment& environment, const std::string& config = "{}");
  explicit Conditions(const Results& results) : Conditions(results.environment, results.config) {}

  bool operator==(const Conditions&) const = default;
};

/// One `name: "before", then "after"` for each condition that differs.
std::vector<std::string> differences(const Conditions& before, const Conditions& after);
/// The same over what all the rows of one run should share: the device and the build, but not the host.
std::vector<std::string> changes_within_a_run(const Environment& before, const Environment& after);
/// For each, "name=value, ..." of the conditions in which any of them differ.
std::vector<std::string> distinctions(const std::vector<Conditions>& all);

}  // namespace sdpa
