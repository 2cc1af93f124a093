#include "support/statistics/steps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

constexpr std::size_t shortest_level = 2;
/// In standard deviations: of a spike that is pulled in, and of a cut that is worth a closer look.
constexpr double spike_limit = 3;
constexpr double candidate_limit = 3;

/// From the differences of neighbours, which a few steps and spikes hardly move.
double noise_of_series(const std::vector<double>& values) {
  std::vector<double> differences;
  for (std::size_t i = 1; i < values.size(); ++i) differences.push_back(std::abs(values[i] - values[i - 1]));
  constexpr double median_difference_of_normals = 0.954;
  return std::max(median_of(std::move(differences)) / median_difference_of_normals, 1e-9);
}

/// Towards the median of three neighbours, which keeps a step sharp.
std::vector<double> with_spikes_pulled_in(const std::vector<double>& values, double reach) {
  std::vector<double> tamed(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto middle =
        values.begin() + static_cast<std::ptrdiff_t>(std::clamp<std::size_t>(i, 1, values.size() - 2));
    const double usual = median_of({middle - 1, middle + 2});
    tamed[i] = std::clamp(values[i], usual - reach, usual + reach);
  }
  return tamed;
}

class Levels {
 public:
  explicit Levels(const std::vector<double>& values) : sums_(values.size() + 1) {
    std::inclusive_scan(values.begin(), values.end(), sums_.begin() + 1);
  }

  double mean(std::size_t first, std::size_t end) const {
    return (sums_[end] - sums_[first]) / static_cast<double>(end - first);
  }
  double size(std::size_t first, std::size_t cut, std::size_t end) const {
    return std::abs(mean(cut, end) - mean(first, cut));
  }
  /// The size of a step over its standard error, for a noise of one.
  double strength(std::size_t first, std::size_t cut, std::size_t end) const {
    return size(first, cut, end) /
           std::sqrt(1 / static_cast<double>(cut - first) + 1 / static_cast<double>(end - cut));
  }

  /// Cuts at the strongest place, and then each side in turn.
  void add_candidates(std::vector<std::size_t>& cuts, std::size_t first, std::size_t end,
                      double least) const {
    std::size_t best = 0;
    for (std::size_t cut = first + shortest_level; cut + shortest_level <= end; ++cut) {
      if (best == 0 || strength(first, cut, end) > strength(first, best, end)) best = cut;
    }
    if (best == 0 || strength(first, best, end) < least) return;
    add_candidates(cuts, first, best, least);
    cuts.push_back(best);
    add_candidates(cuts, best, end, least);
  }

 private:
  std::vector<double> sums_;
};

}  // namespace

std::vector<std::size_t> find_steps(std::vector<double> values, double least_size, double false_rate) {
  if (values.size() < 2 * shortest_level) return {};
  const double noise = noise_of_series(values);
  values = with_spikes_pulled_in(values, spike_limit * noise);
  const Levels levels(values);
  std::vector<std::size_t> cuts{0};
  levels.add_candidates(cuts, 0, values.size(), candidate_limit * noise);
  cuts.push_back(values.size());

  // The weakest goes until all pass Student's test, with the rate shared among the places and both
  // directions.
  while (cuts.size() > 2) {
    double squares = 0;
    for (std::size_t level = 0; level + 1 < cuts.size(); ++level) {
      for (std::size_t i = cuts[level]; i < cuts[level + 1]; ++i)
        squares += std::pow(values[i] - levels.mean(cuts[level], cuts[level + 1]), 2);
    }
    const auto freedom = static_cast<double>(values.size() + 1 - cuts.size());
    const double needed =
        std::sqrt(squares / freedom) *
        student_critical_value(false_rate / 2 / static_cast<double>(values.size()), freedom);
    std::size_t weakest = 0;
    double least_strength = INFINITY;
    for (std::size_t i = 1; i + 1 < cuts.size(); ++i) {
      const double strength = levels.strength(cuts[i - 1], cuts[i], cuts[i + 1]);
      const bool passes = strength > needed && levels.size(cuts[i - 1], cuts[i], cuts[i + 1]) >= least_size;
      if (passes || strength >= least_strength) continue;
      weakest = i;
      least_strength = strength;
    }
    if (weakest == 0) break;
    cuts.erase(cuts.begin() + static_cast<std::ptrdiff_t>(weakest));
  }
  return {cuts.begin() + 1, cuts.end() - 1};
}

}  // namespace sdpa
