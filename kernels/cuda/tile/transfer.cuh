// Moving tiles between global memory and the chip, 16 bytes a lane where the tensor allows it.
#pragma once

#include "kernels/cuda/tile/divisor.hpp"
#include "kernels/cuda/tile/tiles.cuh"

namespace sdpa::kernels::cuda {

/// A matrix in global memory. Its rows are `stride` apart, unless it is `in_runs`: then they are so within
/// each run (a page, or the heads of one query), and the runs are `run_stride` apart or listed in a table.
template <class T>
struct GlobalRows {
  T* base;
  std::int64_t stride;
  int height;
  int width;
  bool aligned;  ///< Every row starts and ends on a multiple of 16 bytes.
  bool in_runs = false;
  Divisor run_length{};
  std::int64_t run_stride = 0;
  const std::int32_t* run_table = nullptr;

  SDPA_DEVICE T* row(int index) const {
    if (!in_runs) return base + index * stride;
    const int run = run_length.quotient(index);
    const int place = run_table != nullptr ? __ldg(run_table + run) : run;
    return base + place * run_stride + run_length.remainder(index) * stride;
  }
};

/// Waits until every load_tile of the block has landed, and every warp has got here.
SDPA_DEVICE void await_tiles() {
  ptx::wait_for_copies();
  __syncthreads();
}

template <class T>
struct alignas(16) Vector {
  T elements[16 / sizeof(T)];
};

/// The whole block starts to fill `tile` from a row that exists. What lies outside the matrix becomes zeros.
template <int Threads, class Tile, class T>
SDPA_DEVICE void load_tile(Tile tile, const GlobalRows<T>& source, int first_row, int first_column) {
  constexpr int vectors = Tile::width / Tile::vector_size;
  constexpr int rows_at_once = Threads / vectors;
  const int row = static_cast<int>(threadIdx.x / vectors);
  const int column = static_cast<int>(threadIdx.x % vectors) * Tile::vector_size;
  const int columns_left = source.width - first_column - column;
  const int rows_left = columns_left > 0 ? source.height - first_row - row : 0;
  const int start = Tile::offset(row, column);

  if (source.aligned && !source.in_runs && first_row + Tile::height <= source.height) {
    const T* from = source.row(first_row + row) + first_column + column;
#pragma unroll
    for (int down = 0; down < Tile::height; down += rows_at_once) {
      ptx::copy_async(tile.address(Tile::step(start, down, 0)), from, columns_left > 0);
      from += rows_at_once * source.stride;
    }
    return;
  }
  const auto vector_at = [&](int down) {
    return source.row(min(first_row + row + down, source.height - 1)) + first_column + column;
  };
  if (source.aligned) {
#pragma unroll 2
    for (int down = 0; down < Tile::height; down += rows_at_once) {
      ptx::copy_async(tile.address(Tile::step(start, down, 0)), vector_at(down), down < rows_left);
    }
    return;
  }
#pragma unroll 1
  for (int down = 0; down < Tile::height; down += rows_at_once) {
    const T* from = vector_at(down);
    const int count = down < rows_left ? columns_left : 0;
    Vector<T> vector{};
#pragma unroll
    for (int index = 0; index < Tile::vector_size; ++index) {
      if (index < count) vector.elements[index] = from[index];
    }
    tile.template at<Vector<T>>(Tile::step(start, down, 0)) = vector;
  }
}

/// One warp rounds `values` and writes what lies inside the matrix. They pass through the warp's own rows of
/// `staging`, from `staging_row`, because a lane's pairs alone would fill only half of each memory sector.
template <int Height, int Width, class Tile, class T>
SDPA_DEVICE void store_tile(const RegisterTile<Height, Width>& values, Tile staging, int staging_row,
                            const GlobalRows<T>& target, int first_row, int first_column) {
  const int start = Tile::offset(staging_row + row_of(0), column_of(0));
  __syncwarp();
#pragma unroll
  for (int slot = 0; slot < Height / 8; ++slot) {
#pragma unroll
    for (int column = 0; column < Width; column += 8) {
      const float* pair = &values.values[slot][column / 4];
      const int offset = Tile::step(start, slot * 8, column);
      if constexpr (std::is_same_v<T, float>) {
        staging.template at<float2>(offset) = {pair[0], pair[1]};
      } else {
        staging.template at<std::uint32_t>(offset) = ptx::pack<T>(pair[0], pair[1]);
      }
    }
  }
  __syncwarp();

  constexpr int vectors = Width / Tile::vector_size;
  const int column = lane_index() % vectors * Tile::vector_size;
  const int columns_left = target.width - first_column - column;
  const int rows = columns_left > 0 ? min(Height, target.height - first_row) : 0;
#pragma unroll 1
  for (int row = lane_index() / vectors; row < rows; row += warp_size / vectors) {
    const int offset = Tile::offset(staging_row + row, column);
    T* to = target.row(first_row + row) + first_column + column;
    if (target.aligned) {
      *reinterpret_cast<uint4*>(to) = staging.template at<uint4>(offset);
      continue;
    }
#pragma unroll
    for (int index = 0; index < Tile::vector_size; ++index) {
      if (index < columns_left) to[index] = staging.template at<T>(offset + index * Tile::element_bytes);
    }
  }
}

}  // namespace sdpa::kernels::cuda
