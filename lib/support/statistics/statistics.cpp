#include "support/statistics/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sdpa {

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double variance_of(std::span<const double> values) {
  const double mean = mean_of(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum / static_cast<double>(values.size() - 1);
}

double quantile_of(std::vector<double> values, double probability) {
  const double position = probability * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(position);
  std::ranges::nth_element(values, below);
  if (below + 1 == values.end()) return *below;
  return std::lerp(*below, *std::min_element(below + 1, values.end()), position - std::floor(position));
}

double median_of(std::vector<double> values) { return quantile_of(std::move(values), 0.5); }

double log_time(double milliseconds) { return std::log(std::max(milliseconds, 1e-6)); }

double Estimate::reach(double tail) const {
  return student_critical_value(tail, freedom) * std::sqrt(variance);
}

Estimate robust_mean(std::vector<double> values, std::size_t one_in) {
  std::ranges::sort(values);
  const std::size_t cut = values.size() / one_in;
  const auto kept = std::span(values).subspan(cut, values.size() - 2 * cut);
  const double centre = mean_of(kept);
  for (double& value : values) value = std::clamp(value, kept.front(), kept.back());
  const auto all = static_cast<double>(values.size());
  const auto count = static_cast<double>(kept.size());
  return {centre, (all - 1) * variance_of(values) / (count * (count - 1)), count - 1};
}

}  // namespace sdpa
