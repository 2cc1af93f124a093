// What the Hopper kernels are given, and what the host knows of them.
#pragma once

#include <numeric>

#include "kernels/cuda/hopper/schedule.hpp"
#include "kernels/cuda/hopper/tilings.hpp"

namespace sdpa::kernels::cuda::hopper {

/// The widest row that TMA and wgmma swizzle. A wider tile is several panels, one after another.
inline constexpr int max_panel_bytes = 128;

/// For a tile of which a product takes `columns` at once. One that sums down the rows must take whole panels.
/// None does in FP8, where the last panel may be partly padding.
template <class T, int Columns>
inline constexpr int panel_bytes_for =
    sizeof(T) == 1 ? max_panel_bytes : std::gcd(max_panel_bytes, 2 * Columns);

/// What one TMA copy fills.
struct Panel {
  int rows;
  int bytes;  ///< Of a row.
};

/// The driver's CUtensorMap. Its dimensions are (column, head, row, entry).
struct alignas(64) TensorMap {
  std::uint64_t opaque[16];
};

struct Arguments {
  TensorMap q, k, v;
  FusedArguments fused;
  Schedule schedule;
  int stages = 0;
};

struct BackwardArguments {
  TensorMap q, k, v, grad_out;
  FusedArguments fused;
};

struct BackwardKernel {
  Entry<BackwardArguments> entry;
  BlockSize block;
  Panel q, k, v, grad_out;
};

/// For that row of `width_table`.
BackwardKernel backward_kernel(std::size_t row, Element element);

struct ForwardKernel {
  Entry<Arguments> entry;
  BlockSize block;
  Panel k, v;  ///< Q's rows are as wide as K's.
};

/// For that row of `tile_table`. FP8 has one kernel, whose output is bfloat16.
ForwardKernel forward_kernel(std::size_t row, Element output);

}  // namespace sdpa::kernels::cuda::hopper
