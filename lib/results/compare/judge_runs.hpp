// Judges one row's times from two separate runs.
//
// The evidence is each repetition's median. Two runs differ by more than their repetitions show, because a
// row's repetitions share one process and one stretch of time. The control workload shows most of that, but
// not whether this kernel feels it, so a change must hold both as measured and as corrected. An allowance
// covers the rest.
#pragma once

#include "results/compare/change.hpp"
#include "support/statistics/shared_noise.hpp"

namespace sdpa {

struct RunRules {
  double threshold = 0.05;
  /// How many rows are judged; they share the false-alarm rate.
  std::size_t rows = 1;
  /// The standard deviation, of the logarithm of a ratio, that neither the repetitions nor the control show.
  double drift = 0;
  struct Noise {
    SharedNoise base, next;
  };
  Noise measured, corrected;  ///< Of the repetitions' medians.
};

/// Both need samples.
Finding judge_runs(const Timing& base, const Timing& next, const RunRules& rules);

/// From all the rows that both runs timed.
RunRules rules_for(double threshold, const std::vector<const Timing*>& base,
                   const std::vector<const Timing*>& next);

}  // namespace sdpa
