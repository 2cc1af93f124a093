// The two warps that add dQ to its sums, one for each consumer warpgroup, which meanwhile computes on.
#pragma once

#include "kernels/cuda/hopper/backward_pipeline.cuh"

namespace sdpa::kernels::cuda::hopper {

template <class Tiles>
SDPA_DEVICE void add_query_gradients(const FusedArguments& arguments, BackwardPipeline<Tiles> pipeline,
                                     int group) {
  const Shape& shape = arguments.params.forward.shape;
  const KeyTask& task = pipeline.task();
  const int first_column = Tiles::dq_column(group);
  const int strips = min(Tiles::dq_columns, static_cast<int>(shape.head_dim) - first_column) / strip_columns;
  pipeline.for_each_tile(arguments, [&](int head, int query, Cursor at) {
    const Cursor turn = pipeline.dq_turn(group, at);
    pipeline.dq().await_full(turn);
    // The first tile may start among queries that see none of the keys, or before the sequence.
    const int first = query + Tiles::dq_query(group);
    const int skipped = max(task.queries.begin - first, 0);
    if (skipped < warpgroup_rows && ptx::elect_one()) {
      float* sums =
          query_sums_at(arguments, row_number(shape, task.sequence, head, first + skipped), first_column);
#pragma unroll 1
      for (int strip = 0; strip < strips; ++strip, sums += strip_stride(shape)) {
        ptx::add_in_bulk(sums, pipeline.dq_strip(group, at, strip) + skipped * strip_row_bytes,
                         (warpgroup_rows - skipped) * strip_row_bytes);
      }
      ptx::await_bulk_reads();
    }
    pipeline.dq().release(turn);
    if (Tiles::dq_replaces_queries) pipeline.queries().release(at);
  });
}

}  // namespace sdpa::kernels::cuda::hopper
