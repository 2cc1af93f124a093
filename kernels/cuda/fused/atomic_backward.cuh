// The backward pass in five products. The kernel that owns keys has dS in hand, so it also multiplies it by
// its K and adds that to float32 sums of dQ. Blocks add in whatever order they run, so dQ's last bit may
// vary.
//
// Traffic: Q and dO, and additions to dQ's sums, once for each tile of keys that they see.
#pragma once

#include "kernels/cuda/fused/backward.cuh"
#include "kernels/cuda/fused/query_sums.hpp"

namespace sdpa::kernels::cuda {

/// Adds the tile's first `count` columns to that many rows of dQ's sums. The product is computed transposed
/// for this, since eight lanes then hold a whole memory sector.
template <int Height, int Width>
SDPA_DEVICE void add_transposed(RegisterTile<Height, Width>& tile, float* sums, std::int64_t stride,
                                int count) {
  float* const own = sums + (column_of(0) * strip_columns + row_of(0));
  const auto add_where = [&](auto adds) {
    tile.for_each([&](float value, int slot, int entry) {
      const int down = entry / 2 * 8 + entry % 2;
      ptx::add_atomically(&own[slot * stride + down * std::int64_t{strip_columns}], value, adds(down));
    });
  };
  // ptxas makes a branch of each condition, so whole tiles have code without any.
  if (count >= Width) {
    add_where([](int) { return true; });
  } else {
    add_where([&](int down) { return down < count - column_of(0); });
  }
}

/// For `differentiate_keys`. Each warp has dS for its own keys, and dQ sums over all of the block's, so dS
/// passes through shared memory and the warps then divide dQ among them.
template <class Tiles>
class QueryGradientAdder {
 public:
  /// Rows are keys, and columns queries. It is never narrower than the swizzle.
  using Tile = SharedTile<typename Tiles::Element, Tiles::owned, 64>;
  static constexpr int shared_bytes = BackwardTiles<Tiles>::bytes + Tile::bytes;

  /// A barrier must come between this and `add`, and another before the next `keep`.
  static SDPA_DEVICE void keep(const Block<Tiles>& block, const typename Tiles::Scores& gradients) {
    const int row = ptx::recomputed(Tiles::warp_row()) + row_of(0);
    const int start = Tile::offset(row, column_of(0));
    const int rows_left = block.kv_len() - block.first_key() - row;
#pragma unroll
    for (int slot = 0; slot < Tiles::Scores::slots; ++slot) {
#pragma unroll
      for (int query = 0; query < Tiles::streamed; query += 8) {
        const float* pair = &gradients.values[slot][query / 4];
        // A padding key's weight may have overflowed, and its K of zeros would then make NaN.
        tile().template at<std::uint32_t>(Tile::step(start, slot * 8, query)) =
            slot * 8 < rows_left ? ptx::pack<typename Tiles::Element>(pair[0], pair[1]) : 0;
      }
    }
  }

  /// Multiplies dS by K, and adds that to the sums of the head's queries up to `end`.
  static SDPA_DEVICE void add(const Block<Tiles>& block, typename Tiles::OwnedTile k, int head,
                              int first_query, int end) {
    const int warp = ptx::recomputed(warp_index());
    const int column = warp % column_groups * added_columns;
    const int query = warp / column_groups * warp_queries;
    if (column >= block.head_dim()) return;
    RegisterTile<added_columns, warp_queries> sums;
    multiply_columns(sums, k, column, tile(), query);

    const std::int64_t row = row_number(block.shape(), block.sequence, head, first_query + query);
    add_transposed(sums, query_sums_at(block.arguments, row, column), strip_stride(block.shape()),
                   end - first_query - query);
  }

 private:
  static constexpr int column_groups = Tiles::width / added_columns;
  static constexpr int warp_queries = Tiles::streamed * column_groups / (Tiles::threads / warp_size);
  static_assert(Tiles::streamed <= Tile::width && warp_queries % 16 == 0 && Tiles::slice == Tiles::width);

  static SDPA_DEVICE Tile tile() { return {shared_memory() + BackwardTiles<Tiles>::bytes}; }
};

/// Comes first, in place of the kernel that owns queries.
template <class Tiles>
SDPA_DEVICE void gather_terms(const FusedArguments& arguments, Origin origin) {
  const Block<Tiles> block(arguments, origin);
  RowTerms terms[Tiles::Scores::slots];
  if (block.first_query_row() < block.group_height()) prepare_terms(block, BackwardTiles<Tiles>{}, terms);
}

/// Comes last. Each thread rounds eight columns of one row of the sums.
template <class T>
SDPA_DEVICE void round_query_sums(const FusedArguments& arguments, Origin origin) {
  const Shape& shape = arguments.params.forward.shape;
  const Sequence sequence = sequence_at(arguments.params.forward, origin.entry());
  const int width = query_sum_width(shape);
  const int query =
      static_cast<int>(blockIdx.x) * (rounding_threads * 8 / width) + thread_index() * 8 / width;
  const int column = thread_index() * 8 % width;
  if (query >= sequence.seq_len || column >= shape.head_dim) return;
  const auto* const sums = reinterpret_cast<const float4*>(
      query_sums_at(arguments, row_number(shape, sequence, origin.head(), query), column));
  const auto pack = [&](float first, float second) {
    return ptx::pack<T>(first * arguments.scoring.scale, second * arguments.scoring.scale);
  };
  const float4 low = sums[0];
  const float4 high = sums[1];
  const Rows& dq = arguments.params.dq;
  T* const row = static_cast<T*>(dq.data) + query_offset(shape, dq, sequence, origin.head(), query);
  *reinterpret_cast<uint4*>(row + column) = {pack(low.x, low.y), pack(low.z, low.w), pack(high.x, high.y),
                                             pack(high.z, high.w)};
}

}  // namespace sdpa::kernels::cuda
