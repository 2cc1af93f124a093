// The dropout mask, as a pure function of the seed and the position, so that every kernel and both passes
// agree. Dropped weights still count in the softmax's denominator; kept ones are divided by 1 - dropout.
#pragma once

#include "kernels/common/params.hpp"

namespace sdpa::kernels {

/// A row's 64-bit counter, hashed. The work for each key is then 32-bit, which vectorises.
struct DropoutRow {
  std::uint32_t low = 0;
  std::uint32_t high = 0;
};

/// SplitMix64's output at the row's number.
SDPA_HOST_DEVICE inline DropoutRow dropout_row(const Shape& shape, std::int64_t batch, std::int64_t head,
                                               std::int64_t query) {
  const auto row = static_cast<std::uint64_t>((batch * shape.heads + head) * shape.seq_len + query);
  std::uint64_t bits = shape.dropout_seed + (row + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  bits ^= bits >> 31;
  return {static_cast<std::uint32_t>(bits), static_cast<std::uint32_t>(bits >> 32)};
}

/// MurmurHash3's finaliser.
SDPA_HOST_DEVICE inline std::uint32_t dropout_mix(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16);
}

/// `dropout` is below 1.
SDPA_HOST_DEVICE inline std::uint32_t dropout_threshold(double dropout) {
  return static_cast<std::uint32_t>(dropout * 4294967296.0);
}

SDPA_HOST_DEVICE inline bool dropout_keeps(DropoutRow row, std::uint32_t key, std::uint32_t threshold) {
  return dropout_mix(dropout_mix(key + row.low) ^ row.high) >= threshold;
}

}  // namespace sdpa::kernels
