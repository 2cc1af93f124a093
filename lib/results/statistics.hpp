// Summaries of samples. Iterations follow each other too closely to be independent, so every interval here
// rests on repetitions.
#pragma once

#include <span>
#include <vector>

#include "core/row.hpp"

namespace sdpa {

/// Fills all but first_call_ms, control_ms and figures. Empty repetitions are dropped; one sample must
/// remain.
Timing summarize(Samples samples);

// These need at least one value, and the variance (n - 1) two.
double mean_of(std::span<const double> values);
double variance_of(std::span<const double> values);
/// Interpolates between neighbours, as numpy does.
double quantile_of(std::vector<double> values, double probability);
double median_of(std::vector<double> values);

/// The value that Student's t exceeds with probability `tail`.
double student_critical_value(double tail, double degrees_of_freedom);

}  // namespace sdpa
