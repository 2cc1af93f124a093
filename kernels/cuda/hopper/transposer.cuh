// An FP8 wgmma needs the keys along the rows of V's tile, so the producer's three idle warps transpose it.
#pragma once

#include "kernels/cuda/hopper/pipeline.cuh"

namespace sdpa::kernels::cuda::hopper {

/// One warp transposes 16 columns. ldmatrix does so for pairs of bytes, which a permutation then parts. That
/// leaves each 16 keys in the order 0 1 8 9, 2 3 10 11 and so on, which is that of the Weights.
template <class Source, class Target>
SDPA_DEVICE void transpose_values(Source source, Target target, int column) {
  const int lane = lane_index();
  // Half of the lanes take their odd column first, so that a matrix's eight rows lie in different banks.
  const unsigned first = lane < 16 ? 0x6420 : 0x7531;
  const unsigned second = first ^ 0x1111;
  const int row = column + lane % 8 * 2 + (lane / 8 % 2 ^ lane / 4 % 2);
#pragma unroll
  for (int key = 0; key < Source::height; key += 64) {
    const Matrices loaded[]{ptx::load_matrices_transposed(source.vector_at(key + lane, column)),
                            ptx::load_matrices_transposed(source.vector_at(key + 32 + lane, column))};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto& pairs = loaded[half].part;
      ptx::store_matrices(target.vector_at(row, key + half * 32 + lane / 16 * 16),
                          {__byte_perm(pairs[0], pairs[1], first), __byte_perm(pairs[0], pairs[1], second),
                           __byte_perm(pairs[2], pairs[3], first), __byte_perm(pairs[2], pairs[3], second)});
    }
  }
}

/// `warp` counts from 0 among the transposing warps.
template <class Tiles>
SDPA_DEVICE void run_transposer(Pipeline<Tiles> pipeline, int stages, int warp) {
  Cursor value;
#pragma unroll 1
  for (Cursor query;; query.advance(1)) {
    pipeline.queries().await_full(query);
    const int tiles = pipeline.task(query).key_tiles;
    if (tiles == no_task) return;
    pipeline.queries().release(query);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile, value.advance(stages)) {
      pipeline.loaded_values().await_full(value);
      pipeline.values().await_free(value);
#pragma unroll 1
      for (int column = 16 * warp; column < Tiles::value_width; column += 16 * transposing_warps)
        transpose_values(pipeline.loaded_v(value), pipeline.v(value), column);
      ptx::fence_async_proxy();
      pipeline.values().publish(value);
      pipeline.loaded_values().release(value);
    }
  }
}

}  // namespace sdpa::kernels::cuda::hopper
