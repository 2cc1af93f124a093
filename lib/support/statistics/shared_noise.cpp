#include "support/statistics/shared_noise.hpp"

#include <algorithm>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/trigamma.hpp>
#include <cmath>

namespace sdpa {
namespace {

/// The fit is itself uncertain, and times are not normal, so a row never borrows more than this.
constexpr double most_freedom = 6;
constexpr double rows_per_freedom = 4;

/// The bias and the variance of the logarithm of a sample variance.
double log_bias(double freedom) { return boost::math::digamma(freedom / 2) - std::log(freedom / 2); }
double log_variance(double freedom) { return boost::math::trigamma(freedom / 2); }

}  // namespace

Estimate SharedNoise::moderate(const Estimate& own) const {
  const double all = freedom + own.freedom;
  // Never less than the row itself showed: it may be the one erratic row among steady ones.
  return {own.centre, std::max(own.variance, (freedom * variance + own.freedom * own.variance) / all), all};
}

SharedNoise fit_shared_noise(const std::vector<Estimate>& rows) {
  std::vector<double> logs, chance;
  for (const Estimate& row : rows) {
    if (row.variance <= 0) continue;
    logs.push_back(std::log(row.variance) - log_bias(row.freedom));
    chance.push_back(log_variance(row.freedom));
  }
  double freedom = std::min(most_freedom, (static_cast<double>(logs.size()) - 1) / rows_per_freedom);
  if (freedom < 1) return {};
  // How much more the variances differ than chance would make equal ones.
  const double excess = variance_of(logs) - mean_of(chance);
  while (freedom >= 1 && log_variance(freedom) < excess) freedom -= 0.25;
  if (freedom < 1) return {};
  return {std::exp(mean_of(logs) + log_bias(freedom)), freedom};
}

}  // namespace sdpa
