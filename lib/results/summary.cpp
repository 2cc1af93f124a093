#include "results/summary.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "support/statistics/statistics.hpp"

namespace sdpa {

Timing summarize(Samples samples) {
  std::erase_if(samples, [](const auto& repetition) { return repetition.empty(); });
  if (samples.empty()) throw std::invalid_argument("there are no samples to summarize");
  std::vector<double> all;
  std::vector<double> means;
  for (const auto& repetition : samples) {
    all.insert(all.end(), repetition.begin(), repetition.end());
    means.push_back(mean_of(repetition));
  }

  Timing timing;
  timing.mean_ms = mean_of(all);
  if (all.size() > 1) timing.std_ms = std::sqrt(variance_of(all));
  timing.median_ms = median_of(all);
  timing.min_ms = std::ranges::min(all);
  timing.p95_ms = quantile_of(std::move(all), 0.95);
  if (means.size() > 1) {
    const auto count = static_cast<double>(means.size());
    timing.repetition_std_ms = std::sqrt(variance_of(means));
    const double reach =
        student_critical_value(0.025, count - 1) * *timing.repetition_std_ms / std::sqrt(count);
    timing.ci95_ms = {std::max(0.0, mean_of(means) - reach), mean_of(means) + reach};
  }
  timing.samples_ms = std::move(samples);
  return timing;
}

}  // namespace sdpa
