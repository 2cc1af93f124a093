// From a measured change in time to a verdict. Both gates read the verdict off the interval that they show.
#pragma once

#include <array>
#include <cmath>

#include "results/compare/comparison.hpp"

namespace sdpa {

/// What stands for a list of calls. A median ignores a slowdown in a minority of them, and a mean does not.
enum class Average : std::uint8_t { median, mean };
double average_of(const std::vector<double>& times, Average average);

/// All in logarithms: the two sides' times in milliseconds, and the interval of their difference.
struct Change {
  double base = 0;
  double next = 0;
  double low = -INFINITY;
  double high = INFINITY;

  double centre() const { return next - base; }
  /// For a change that could be the luckiest of the sweep's rows.
  void include_no_change();
  /// The extremes of the evidence. If all of it is overwhelming, no noise leaves the direction in doubt.
  void bound_by_evidence(double least, double most);
};

/// By the medians, unless the means show a slowdown that those hide. Other work on the machine raises a mean
/// by interrupting a few calls, so the means' interval is widened downwards, by `interruption_ratio` at
/// least.
Finding judge_change(const Change& medians, const Change& means, double threshold, double interruption_ratio);

}  // namespace sdpa
