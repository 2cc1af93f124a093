// The two kinds of tile: a block's in shared memory, and a warp's in registers.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/tile/ptx.cuh"

namespace sdpa::kernels::cuda {

inline constexpr unsigned all_lanes = 0xffffffffU;

SDPA_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
SDPA_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }
SDPA_DEVICE int warp_index() { return static_cast<int>(threadIdx.x / warp_size); }

/// Row-major, in vectors of 16 bytes. Vector v of row r is stored at v ^ (r % 8), so that eight rows of one
/// column, like eight vectors of one row, lie in different banks.
template <class T, int Height, int Width>
struct SharedTile {
  using Element = T;
  static constexpr int height = Height;
  static constexpr int width = Width;
  static constexpr int element_bytes = sizeof(T);
  static constexpr int vector_size = 16 / element_bytes;
  static constexpr int row_bytes = Width * element_bytes;
  static constexpr int bytes = Height * row_bytes;
  static_assert(row_bytes % 128 == 0);

  char* data;

  SDPA_DEVICE char* end() const { return data + bytes; }

  static SDPA_DEVICE int offset(int row, int column) {
    return row * row_bytes + ((column * element_bytes) ^ ((row & 7) << 4));
  }

  /// offset(row + down, column + right) from offset(row, column), where neither sum carries in the swizzled
  /// bits. For constant steps this is one XOR and an immediate, which saves a register for each address.
  static SDPA_DEVICE int step(int from, int down, int right) {
    const int right_bytes = right * element_bytes;
    return (from ^ (right_bytes & 127) ^ ((down & 7) << 4)) + (right_bytes & ~127) + down * row_bytes;
  }

  template <class Value>
  SDPA_DEVICE Value& at(int byte) const {
    return *reinterpret_cast<Value*>(data + byte);
  }

  SDPA_DEVICE std::uint32_t address(int byte) const {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(data)) + byte;
  }
};

/// The row that a lane holds in `slot` of a RegisterTile, and the column of its `entry`.
SDPA_DEVICE int row_of(int slot) { return lane_index() / 4 + slot * 8; }
SDPA_DEVICE int column_of(int entry) { return lane_index() % 4 * 2 + (entry / 2 * 8 + entry % 2); }

/// Floats in the tensor cores' accumulator layout: four neighbouring lanes share each row.
template <int Height, int Width>
struct RegisterTile {
  static constexpr int slots = Height / 8;
  static constexpr int entries = Width / 4;

  float values[slots][entries] = {};

  /// Calls visit(value, slot, entry), unrolled, so that the values stay in registers.
  template <class Visit>
  SDPA_DEVICE void for_each(Visit visit) {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
#pragma unroll
      for (int entry = 0; entry < entries; ++entry) visit(values[slot][entry], slot, entry);
    }
  }

  SDPA_DEVICE void scale(float factor) {
    for_each([&](float& value, int, int) { value *= factor; });
  }

  SDPA_DEVICE void scale_rows(const float (&factors)[slots]) {
    for_each([&](float& value, int slot, int) { value *= factors[slot]; });
  }
};

/// Over the four lanes that share a row.
SDPA_DEVICE float row_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(all_lanes, value, 1));
  return fmaxf(value, __shfl_xor_sync(all_lanes, value, 2));
}

SDPA_DEVICE float row_sum(float value) {
  value += __shfl_xor_sync(all_lanes, value, 1);
  return value + __shfl_xor_sync(all_lanes, value, 2);
}

/// The diagonal entry of the lane's row in `slot`.
template <int Size>
SDPA_DEVICE float diagonal(const RegisterTile<Size, Size>& tile, int slot) {
  const int row = lane_index() / 4;
  const float even = tile.values[slot][2 * slot];
  const float odd = tile.values[slot][2 * slot + 1];
  return __shfl_sync(all_lanes, row % 2 == 0 ? even : odd, row * 4 + row / 2);
}

}  // namespace sdpa::kernels::cuda
