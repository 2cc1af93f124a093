// Scales and softcaps are doubles, and most kernels work in float.
#pragma once

#include "kernels/common/params.hpp"

namespace sdpa::kernels::cuda {

/// Within these bounds a number, its reciprocal and its product with log2(e) are all normal floats.
inline constexpr double smallest_factor = 1e-30;
inline constexpr double largest_factor = 1e30;

/// A cap beyond those bounds acts as one at them does, but would be zero or infinite as a float.
SDPA_HOST_DEVICE constexpr double softcap_for_float(const Shape& shape) {
  if (shape.softcap > largest_factor) return largest_factor;
  return shape.softcap != 0 && shape.softcap < smallest_factor ? smallest_factor : shape.softcap;
}

}  // namespace sdpa::kernels::cuda
