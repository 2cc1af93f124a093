// The tile shapes and stage counts of the Hopper kernel. `scripts/gpu-check --steps tiles` times every row.
#pragma once

#include <array>

namespace sdpa::kernels::cuda::hopper {

/// The columns of a kernel's tiles. Products are wasted on those that a head does not fill.
struct Widths {
  int head;   ///< Of Q and K.
  int value;  ///< Of V and the output.

  bool operator==(const Widths&) const = default;
};

/// A call takes the first that holds both of its head sizes, forward and backward.
inline constexpr auto width_table =
    std::to_array<Widths>({{64, 64}, {96, 96}, {128, 128}, {192, 128}, {192, 192}, {256, 256}});

struct TileChoice {
  int element_bytes;
  Widths widths;
  int rows;    ///< Of queries: 64 for each consumer warpgroup.
  int keys;    ///< A size that wgmma.cuh defines, and 128 in FP8.
  int stages;  ///< Of K and V in shared memory. Rows that differ only in this share a kernel.
};

/// The first row for an element size and widths is their default, unless a later one saves a tenth of the
/// rows by padding less. The order comes from budgets, not from timing.
inline constexpr auto tile_table = std::to_array<TileChoice>({
    {2, {64, 64}, 192, 128, 3},
    {2, {64, 64}, 128, 128, 4},
    {2, {96, 96}, 128, 128, 3},
    {2, {128, 128}, 128, 128, 2},
    {2, {128, 128}, 128, 128, 3},
    {2, {128, 128}, 128, 176, 2},
    {2, {192, 128}, 128, 128, 2},
    {2, {192, 192}, 128, 96, 2},
    {2, {256, 256}, 128, 80, 2},
    {2, {256, 256}, 128, 64, 2},
    {1, {64, 64}, 192, 128, 3},
    {1, {64, 64}, 128, 128, 4},
    {1, {96, 96}, 128, 128, 3},
    {1, {128, 128}, 128, 128, 3},
    {1, {128, 128}, 128, 128, 2},
    {1, {192, 128}, 128, 128, 2},
    {1, {192, 192}, 128, 128, 2},
    {1, {256, 256}, 128, 128, 2},
});

}  // namespace sdpa::kernels::cuda::hopper
