#pragma once

#include <algorithm>

#include "core/row.hpp"

namespace sdpa {

/// The largest error in dq, dk and dv. Absent without a backward pass.
inline std::optional<double> gradient_error(const Row& row) {
  if (!row.gradient_deviation) return std::nullopt;
  const auto& [dq, dk, dv] = *row.gradient_deviation;
  return std::max({dq.max_abs, dk.max_abs, dv.max_abs});
}

}  // namespace sdpa
