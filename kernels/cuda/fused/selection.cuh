// top_k. The forward pass streams the keys that its one query names. The backward pass streams all the
// visible keys, and hides the others.
#pragma once

#include "kernels/cuda/fused/block_mask.cuh"

namespace sdpa::kernels::cuda {

/// The first of the tiles of slots from `slot` on that holds a key; `end` or more if none does.
template <class Tiles>
SDPA_DEVICE int next_picked_tile(const PickedRows& picked, int slot, int end) {
#pragma unroll 1
  for (; slot < end; slot += Tiles::streamed) {
    bool holds_key = false;
#pragma unroll
    for (int step = 0; step < Tiles::streamed; step += warp_size)
      holds_key |= picked.row_in(slot + step + lane_index()) >= 0;
    if (__any_sync(all_lanes, holds_key)) break;
  }
  return slot;
}

template <class Scores>
SDPA_DEVICE void hide_empty_slots(Scores& scores, const PickedRows& picked, int first_slot) {
  scores.for_each([&](float& score, int, int entry) {
    if (picked.row_in(first_slot + column_of(entry)) < 0) score = -INFINITY;
  });
}

template <class Tiles, class Places>
SDPA_DEVICE void hide_unnamed_keys(typename Tiles::Scores& scores, const Block<Tiles>& block,
                                   const Places& places) {
  using Scores = typename Tiles::Scores;
  if constexpr (Tiles::takes_any) {
    const NamedKeys& named = block.arguments.named_keys;
    if (named.row_words == 0) return;
    std::uint32_t hidden = 0;
#pragma unroll 1
    for (unsigned index = 0; index < Scores::slots * Scores::entries; ++index) {
      const auto place = places(index / Scores::entries, index % Scores::entries);
      const std::uint32_t* row =
          named.row_of(block.sequence, block.kv_head(), min(place.query, block.seq_len() - 1));
      if (!named.holds(row, min(place.key, block.kv_len() - 1))) hidden |= 1U << index;
    }
    hide_by_bits(scores, hidden);
  }
}

}  // namespace sdpa::kernels::cuda
