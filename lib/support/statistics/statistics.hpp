// Estimators on plain numbers.
#pragma once

#include <span>
#include <vector>

namespace sdpa {

// These need at least one value, and the variance (n - 1) two.
double mean_of(std::span<const double> values);
double variance_of(std::span<const double> values);
/// Interpolates between neighbours, as numpy does.
double quantile_of(std::vector<double> values, double probability);
double median_of(std::vector<double> values);

/// The value that Student's t exceeds with probability `tail`.
double student_critical_value(double tail, double degrees_of_freedom);

/// Ratios of times are judged as differences of logarithms. A timer can read zero; that counts as a
/// nanosecond.
double log_time(double milliseconds);

struct Estimate {
  double centre = 0;
  double variance = 0;  ///< Of the centre.
  double freedom = 1;

  /// How far above the centre the truth lies with probability `tail`.
  double reach(double tail) const;
};

/// The mean less the highest and the lowest of every `one_in` values, so that a disturbed one neither makes
/// nor hides a change, with Tukey and McLaughlin's variance. It needs two values.
Estimate robust_mean(std::vector<double> values, std::size_t one_in);

}  // namespace sdpa
