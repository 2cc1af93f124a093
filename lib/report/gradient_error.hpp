#pragma once

#include <algorithm>

#include "core/row.hpp"

namespace sdpa {

/// The largest error in any gradient. Absent without a backward pass.
inline std::optional<double> gradient_error(const Row& row) {
  if (!row.gradient_deviation) return std::nullopt;
  const auto& [dq, dk, dv, dmask, dsinks] = *row.gradient_deviation;
  return std::max({dq.max_abs, dk.max_abs, dv.max_abs, dmask.value_or(Deviation()).max_abs,
                   dsinks.value_or(Deviation()).max_abs});
}

}  // namespace sdpa
