// Judges one row's times from two separate runs.
//
// The evidence is each repetition's median. Two runs differ by more than their repetitions show, because a
// row's repetitions share one process and one stretch of time. So the interval is widened twice: by an
// allowance for what no measurement reveals, and to take in the ratio both as measured and as corrected by
// the control workload.
#pragma once

#include "results/comparison.hpp"

namespace sdpa {

struct RunRules {
  double threshold = 0.05;
  /// How many rows are judged; they share the false-alarm rate.
  std::size_t rows = 1;
  /// The standard deviation, of the logarithm of a ratio, that repetitions do not show.
  double drift = 0;
};

/// Both need samples.
Finding judge_runs(const Timing& base, const Timing& next, const RunRules& rules);

/// The drift between two runs, from how far the control workload wandered from row to row in each.
double estimate_drift(const std::vector<const Timing*>& base, const std::vector<const Timing*>& next);

}  // namespace sdpa
