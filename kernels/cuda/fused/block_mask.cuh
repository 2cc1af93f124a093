// Block sparsity: finding the tiles that hold a kept block, and hiding the rest of them.
#pragma once

#include "kernels/cuda/fused/block.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
SDPA_DEVICE bool has_block_mask(const Block<Tiles>& block) {
  return Tiles::has_options && block.arguments.block_mask.columns != 0;
}

/// One head's mask, as a block that owns some rows or some columns of it walks along the others.
struct MaskWalk {
  const std::uint8_t* entries;
  Divisor side;
  Span owned;  ///< In positions, and not empty.
  int owned_stride;
  int streamed_stride;

  /// The first of the tiles at `from`, `from + Step` and so on that holds a kept block; `end` if none does.
  /// The whole warp calls this, and its lanes look at 32 blocks at once.
  template <int Step>
  SDPA_DEVICE int next_tile(int from, int end) const {
    if (from >= end) return end;
    const int last = side.quotient(end - 1);
    const int last_owned = side.quotient(owned.end - 1);
#pragma unroll 1
    for (int first = side.quotient(from); first <= last; first += warp_size) {
      const int streamed = first + lane_index();
      std::uint32_t kept = 0;
      if (streamed <= last) {
#pragma unroll 1
        for (int own = side.quotient(owned.begin); own <= last_owned; ++own) {
          kept |= __ldg(entries + (own * owned_stride + streamed * streamed_stride));
        }
      }
      const unsigned lanes = __ballot_sync(all_lanes, kept != 0);
      if (lanes == 0) continue;
      const int position = (first + __ffs(static_cast<int>(lanes)) - 1) * side.value;
      return from + (max(position - from, 0) & -Step);
    }
    return end;
  }
};

template <class Tiles>
SDPA_DEVICE const std::uint8_t* mask_of_head(const Block<Tiles>& block, int head) {
  const BlockMaskLayout& layout = block.arguments.block_mask;
  return block.params().block_mask + head * layout.rows * layout.columns;
}

/// The first tile of keys, from `key`, that the block's queries need. It is `end` or more if there is none.
template <class Tiles>
SDPA_DEVICE int next_key_tile(const Block<Tiles>& given, int key, int end) {
  if (!has_block_mask(given)) return key;
  const Block<Tiles> block = given.recomputed();
  const BlockMaskLayout& layout = block.arguments.block_mask;
  // Under a block mask each head is a group of its own, so rows are queries.
  const int first = block.first_query_row();
  const Span queries{first, min(first + Tiles::owned, static_cast<int>(block.shape().seq_len))};
  const MaskWalk walk{mask_of_head(block, block.first_head()), layout.side, queries, layout.columns, 1};
  return walk.next_tile<Tiles::streamed>(key, end);
}

/// Moves `head` and `query` on to the first tile of queries that needs the block's keys, or to `end_head`.
template <class Tiles>
SDPA_DEVICE void skip_query_tiles(const Block<Tiles>& block, Span queries, int end_head, int& head,
                                  int& query) {
  if (!has_block_mask(block)) return;
  const BlockMaskLayout& layout = block.arguments.block_mask;
  const int first = ptx::recomputed(block.first_key());
  const Span keys{first, min(first + Tiles::owned, static_cast<int>(block.shape().kv_len))};
#pragma unroll 1
  for (; head < end_head; ++head, query = queries.begin) {
    const MaskWalk walk{mask_of_head(block, head), layout.side, keys, 1, layout.columns};
    query = walk.next_tile<Tiles::streamed>(query, queries.end);
    if (query < queries.end) return;
  }
}

/// Bit slot * entries + entry stands for that score of the lane.
template <class Scores>
SDPA_DEVICE void hide_by_bits(Scores& scores, std::uint32_t hidden) {
  static_assert(Scores::slots * Scores::entries <= 32);
  if (hidden == 0) return;
  scores.for_each([&](float& score, int slot, int entry) {
    if ((hidden >> (slot * Scores::entries + entry) & 1) != 0) score = -INFINITY;
  });
}

/// Hides the scores that lie in dropped blocks.
template <class Tiles, class Places>
SDPA_DEVICE void hide_dropped_blocks(typename Tiles::Scores& scores, const Block<Tiles>& block,
                                     Places places) {
  using Scores = typename Tiles::Scores;
  if constexpr (Tiles::has_options) {
    constexpr int count = Scores::slots * Scores::entries;
    if (!has_block_mask(block)) return;
    places.first_row = ptx::recomputed(places.first_row);
    const BlockMaskLayout& layout = block.arguments.block_mask;
    const auto entry_of = [&](unsigned index) {
      const auto place = places(index / Scores::entries, index % Scores::entries);
      const int row = min(layout.side.quotient(place.query), layout.rows - 1);
      const int column = min(layout.side.quotient(place.key), layout.columns - 1);
      return (place.head * layout.rows + row) * layout.columns + column;
    };
    // Where blocks are as large as tiles, one entry serves all of a lane's scores.
    const int distinct = entry_of(0) == entry_of(count - 1) ? 1 : count;
    std::uint32_t hidden = 0;
#pragma unroll 1
    for (int index = 0; index < distinct; ++index) {
      if (__ldg(block.params().block_mask + entry_of(index)) == 0)
        hidden |= distinct == 1 ? ~0U : 1U << index;
    }
    hide_by_bits(scores, hidden);
  }
}

}  // namespace sdpa::kernels::cuda
