// The two warps that load for the backward kernel: one the tiles, by TMA, and one the queries' terms.
#pragma once

#include "kernels/cuda/hopper/backward_pipeline.cuh"

namespace sdpa::kernels::cuda::hopper {

template <class Tiles>
SDPA_DEVICE void load_backward_tiles(const BackwardArguments& arguments, BackwardPipeline<Tiles> pipeline) {
  using T = typename Tiles::Element;
  const KeyTask& task = pipeline.task();
  const auto entry_from = [&](std::int64_t first_row) {
    return static_cast<int>(arguments.fused.params.forward.shape.ragged ? first_row : task.sequence.index);
  };
  if (task.query_tiles > 0 && ptx::elect_one()) {
    const Corner corner{task.kv_head, task.first_key, entry_from(task.sequence.first_key)};
    const std::uint32_t barrier = pipeline.keys().full({});
    ptx::arrive_expecting(barrier, Tiles::KeyTile::bytes + Tiles::ValueTile::bytes);
    copy_tile<T>(pipeline.k(), arguments.k, corner, barrier);
    copy_tile<T>(pipeline.v(), arguments.v, corner, barrier);
  }
  const int entry = entry_from(task.sequence.first_query);
  pipeline.for_each_tile(arguments.fused, [&](int head, int query, Cursor at) {
    pipeline.queries().await_free(at);
    // No lane may still be waiting when the next phase can end.
    __syncwarp();
    if (!ptx::elect_one()) return;
    const std::uint32_t barrier = pipeline.queries().full(at);
    ptx::arrive_expecting(barrier, Tiles::QueryTile::bytes + Tiles::GradOutTile::bytes);
    copy_tile<T>(pipeline.q(at), arguments.q, {head, query, entry}, barrier);
    copy_tile<T>(pipeline.grad_out(at), arguments.grad_out, {head, query, entry}, barrier);
  });
}

template <class Tiles>
SDPA_DEVICE void load_backward_terms(const FusedArguments& arguments, BackwardPipeline<Tiles> pipeline) {
  const ForwardParams& params = arguments.params.forward;
  const RowTerms* const rows = arguments.row_terms + pipeline.task().sequence.first_query;
  pipeline.for_each_tile(arguments, [&](int head, int query, Cursor at) {
    const auto* const given =
        reinterpret_cast<const float4*>(rows + head * params.shape.total_queries + query);
    auto& columns = pipeline.terms(at);
    pipeline.queries().await_free(at);
#pragma unroll 2
    for (int index = lane_index(); index < Tiles::queries; index += warp_size) {
      const float4 terms = query + index < 0 ? float4{} : __ldg(given + index);
      columns.maximum[index] = terms.x;
      columns.factor[index] = terms.y;
      columns.delta[index] = terms.z;
    }
    pipeline.queries().publish(at);
  });
}

}  // namespace sdpa::kernels::cuda::hopper
