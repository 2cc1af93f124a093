// Two backends, plugins or builds, measured in turns on each case of a sweep.
#pragma once

#include "results/compare/compare_runs.hpp"
#include "run/duel.hpp"
#include "run/run_config.hpp"

namespace sdpa {

struct AbConfig {
  /// Each is a backend's name, a plugin or an sdpa-bench executable.
  std::string base;
  std::string next;
  bool names_backends = false;  ///< The sweep's backends were chosen for this run, so they must apply.
  CompareOptions gate;
  double most_seconds = DuelPlan{}.most_seconds;
  std::optional<std::filesystem::path> folder;  ///< Gets each side's results, in base/ and new/.
  bool replaces_results = false;
};

struct AbOutcome {
  Comparison comparison;
  bool interrupted = false;  ///< The rows that were left are then `missing`.
};

/// Told that `rounds` are done on the row that follows `done` of `rows`.
using RoundListener =
    std::function<void(std::size_t done, std::size_t rows, std::size_t rounds, const Case&)>;

AbOutcome run_ab(const Setup& setup, const AbConfig& config, const RoundListener& on_round);

}  // namespace sdpa
