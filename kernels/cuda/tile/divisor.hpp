#pragma once

#include <cstdint>

#include "kernels/common/params.hpp"

namespace sdpa::kernels::cuda {

/// Division by a number known at launch, as a multiplication and a shift. Exact for dividends from 0 to
/// 2^31 - 1 (Granlund and Montgomery's method).
struct Divisor {
  int value = 1;
  std::uint32_t multiplier = 1U << 31;
  int shift = 0;

  /// `value` is from 1 to 2^30.
  static Divisor of(std::int64_t value) {
    int shift = 0;
    while ((std::int64_t{1} << shift) < value) ++shift;
    const std::int64_t multiplier = ((std::int64_t{1} << (31 + shift)) + value - 1) / value;
    return {static_cast<int>(value), static_cast<std::uint32_t>(multiplier), shift};
  }

  SDPA_HOST_DEVICE int quotient(int dividend) const {
    const std::uint32_t doubled = static_cast<std::uint32_t>(dividend) << 1;
    return static_cast<int>(static_cast<std::uint32_t>((std::uint64_t{doubled} * multiplier) >> 32) >> shift);
  }

  SDPA_HOST_DEVICE int remainder(int dividend) const { return dividend - quotient(dividend) * value; }
};

}  // namespace sdpa::kernels::cuda
