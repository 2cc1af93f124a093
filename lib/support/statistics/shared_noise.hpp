// Five repetitions say little about a row's noise, and a sweep's many tests then demand a huge change. But
// its rows say much about each other's. This is Smyth's moderated t (2004): the more alike the rows'
// variances prove, the more each borrows from the rest.
#pragma once

#include <vector>

#include "support/statistics/statistics.hpp"

namespace sdpa {

struct SharedNoise {
  double variance = 0;
  double freedom = 0;  ///< What the other rows are worth to each.

  Estimate moderate(const Estimate& own) const;
};

SharedNoise fit_shared_noise(const std::vector<Estimate>& rows);

}  // namespace sdpa
