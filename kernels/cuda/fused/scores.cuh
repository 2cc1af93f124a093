// From products to scores: scale, softcap, ALiBi, masks; and the dropout mask. Each option is one branch
// around a whole tile, which all lanes take together.
#pragma once

#include "kernels/common/dropout.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/fused/block.cuh"

namespace sdpa::kernels::cuda {

/// Where a score belongs. The query or the key may be padding, past the end of its sequence.
struct Place {
  int head;
  int query;
  int key;
};

/// The places in a warp's tile whose rows are a head group's queries and whose columns are keys.
template <class Tiles>
struct QueryRowPlaces {
  const Block<Tiles>& block;
  int first_row;
  int first_column;
  PickedRows picked{};  ///< With these, the columns are their slots.

  SDPA_DEVICE Place operator()(int slot, int entry) const {
    const int row = first_row + row_of(slot);
    return {block.head_of(row), block.query_of(row), picked.row_to_read(first_column + column_of(entry))};
  }
  SDPA_DEVICE Span visible_columns(int slot) const {
    return block.keys_of(block.query_of(first_row + row_of(slot)));
  }
};

/// The same where rows are keys and columns are the queries of one head.
template <class Tiles>
struct KeyRowPlaces {
  const Block<Tiles>& block;
  int first_row;
  int first_column;
  int head;

  SDPA_DEVICE Place operator()(int slot, int entry) const {
    return {head, first_column + column_of(entry), first_row + row_of(slot)};
  }
  SDPA_DEVICE Span visible_columns(int slot) const { return block.queries_of(first_row + row_of(slot)); }
};

/// Applies the end of the sequence, and every mask that leaves a row one run of columns.
template <class Scores, class Places>
SDPA_DEVICE void hide_invisible(Scores& scores, Places places) {
  // Few tiles come here, so the bounds are not worth their registers.
  places.first_row = ptx::recomputed(places.first_row);
  const int lane_column = places.first_column + column_of(0);
#pragma unroll
  for (int slot = 0; slot < Scores::slots; ++slot) {
    const Span visible = places.visible_columns(slot);
    const int begin = visible.begin - lane_column;
    const int end = visible.end - lane_column;
#pragma unroll
    for (int entry = 0; entry < Scores::entries; ++entry) {
      const int column = entry / 2 * 8 + entry % 2;
      if (column < begin || column >= end) scores.values[slot][entry] = -INFINITY;
    }
  }
}

/// Makes true scores of the products, if Scoring says so, and calls capped(slot, entry, derivative) under a
/// softcap. The roundings are spelled out, because the backward pass must arrive at the very same bits.
template <class Tiles, class Places, class Capped>
SDPA_DEVICE void rewrite_scores(typename Tiles::Scores& scores, const Block<Tiles>& block,
                                const Places& places, Capped capped) {
  const Scoring& scoring = block.arguments.scoring;
  if (!Tiles::has_options || !scoring.rewritten) return;
  if (scoring.softcap != 0) {
    scores.for_each([&](float& score, int slot, int entry) {
      const float ratio = tanhf(__fmul_rn(score, scoring.scale_over_softcap));
      score = __fmul_rn(ratio, scoring.softcap);
      capped(slot, entry, fmaf(-ratio, ratio, 1));
    });
  } else {
    scores.for_each([&](float& score, int, int) { score = __fmul_rn(score, scoring.scale); });
  }
  if (block.shape().alibi) {
    scores.for_each([&](float& score, int slot, int entry) {
      const Place place = places(slot, entry);
      const auto distance = static_cast<float>(place.query + block.centre_shift() - place.key);
      score = fmaf(-block.params().alibi_slopes[place.head], fabsf(distance), score);
    });
  }
  if constexpr (Tiles::takes_any) {
    with_mask(block.params(), [&](const auto* entries) {
      scores.for_each([&](float& score, int slot, int entry) {
        const Place place = places(slot, entry);
        const int query = min(place.query, block.seq_len() - 1);
        const int key = min(place.key, block.kv_len() - 1);
        score = masked(
            score, entries[mask_offset(block.params().mask, block.sequence.index, place.head, query, key)]);
      });
    });
  }
}

/// Which of a lane's entries dropout keeps.
template <class Tiles>
class DropoutMask {
 public:
  using Scores = typename Tiles::Scores;

  template <class Places>
  SDPA_DEVICE DropoutMask(const Block<Tiles>& block, const Places& places)
      : threshold_(Tiles::has_options ? block.arguments.scoring.dropout_threshold : 0) {
    static_assert(!Tiles::has_options || Scores::slots * Scores::entries <= 32);
    if (threshold_ == 0) return;
#pragma unroll 1
    for (int pair = 0; pair < Scores::entries; pair += 2) {
#pragma unroll
      for (int corner = 0; corner < 2 * Scores::slots; ++corner) {
        const int slot = corner / 2;
        const int entry = pair | (corner % 2);
        const Place place = places(slot, entry);
        const DropoutRow row = dropout_row(block.shape(), block.sequence.index, place.head, place.query);
        if (dropout_keeps(row, place.key, threshold_)) kept_ |= bit(slot, entry);
      }
    }
  }

  /// Zeroes what is dropped, and multiplies the rest by `factor`.
  SDPA_DEVICE void apply(Scores& tile, float factor) const {
    if (threshold_ == 0) return;
    tile.for_each(
        [&](float& value, int slot, int entry) { value *= (kept_ & bit(slot, entry)) != 0 ? factor : 0; });
  }

 private:
  static SDPA_DEVICE std::uint32_t bit(int slot, int entry) {
    return 1U << ((slot * Scores::entries + entry) & 31);
  }

  std::uint32_t threshold_;
  std::uint32_t kept_ = 0;
};

}  // namespace sdpa::kernels::cuda
