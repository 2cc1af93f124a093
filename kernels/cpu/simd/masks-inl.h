// Applies a mask tensor, whose rows have the keys side by side, to a tile that has the queries side by side.
// It builds on packing-inl.h and rows-inl.h.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

/// A vector whose 128-bit blocks come from every fourth row.
template <class D>
HWY_INLINE hn::Vec<D> load_from_rows(D tag, const std::byte* const* rows, Index offset) {
  constexpr Index blocks = hn::MaxLanes(D()) / 4;
  if constexpr (blocks == 1) {
    const hn::Repartition<std::uint8_t, D> bytes;
    return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(*rows + offset)));
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_from_rows(half, rows + 2 * blocks, offset),
                       load_from_rows(half, rows, offset));
  }
}

/// Takes 16 bytes of each row at a time, and transposes them as four words.
template <class Entry>
void mask_tile_with(const Tile& given, float scale, const RowList& entries) {
  constexpr Index per_word = 4 / sizeof(Entry);
  constexpr Index step = 4 * per_word;
  const Tile tile = given;
  const std::byte* rows[lanes<float>];
  for (Index row = 0; row < lanes<float>; ++row)
    rows[row] = static_cast<const std::byte*>(entries.rows[std::min(row, entries.count - 1)]);

  const auto apply = [&](Index first, Index offset, Index count) SDPA_INLINED {
    Floats words[4];
    SDPA_UNROLLED
    for (int line = 0; line < 4; ++line) words[line] = load_from_rows(Tag<float>(), rows + line, offset);
    transpose_blocks<float>(words);
    SDPA_UNROLLED
    for (Index key = 0; key < step; ++key) {
      if (key >= count) break;
      float* scores = tile.scores.row(first + key);
      if constexpr (per_word == 1) {
        store(masked<float>(hn::Mul(load(scores), splat(scale)), words[key]), scores);
      } else {
        const Words entry =
            hn::And(hn::BitCast(Tag<std::uint32_t>(), words[key / 4]), splat(0xffU << key % 4 * 8));
        const auto hidden = hn::RebindMask(Tag<float>(), hn::Eq(entry, splat(0U)));
        store(hn::IfThenElse(hidden, splat(minus_infinity<float>), hn::Mul(load(scores), splat(scale))),
              scores);
      }
    }
  };
  Index key = 0;
  for (; key + step <= tile.keys; key += step) apply(key, key * sizeof(Entry), step);
  if (key == tile.keys) return;
  std::byte ends[lanes<float>][16] = {};
  for (Index row = 0; row < lanes<float>; ++row) {
    std::memcpy(ends[row], rows[row] + key * sizeof(Entry), (tile.keys - key) * sizeof(Entry));
    rows[row] = ends[row];
  }
  apply(key, 0, tile.keys - key);
}

inline void mask_tile(const Tile& tile, float scale, const RowList& entries) {
  if (entries.element == Element::float32) return mask_tile_with<float>(tile, scale, entries);
  mask_tile_with<std::uint8_t>(tile, scale, entries);
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
