// What the products of decoding in fixed point share. It follows streams-inl.h.
#include "kernels/cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

using Bytes = Vector<std::uint8_t>;
using Integers = Vector<std::int32_t>;

template <class T, class V>
HWY_INLINE Vector<T> as(V vector) {
  return hn::BitCast(Tag<T>(), vector);
}

HWY_INLINE Integers splat_four_bytes(const void* from) {
  std::int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return splat(word);
}

/// Orders magnitudes as numbers, with NaN above infinity.
HWY_INLINE Integers magnitude_bits(Floats values) { return as<std::int32_t>(hn::Abs(values)); }

/// `length` entries of a list from `first` on. Where it ends sooner, they are a copy that repeats its last.
template <std::size_t length>
HWY_INLINE void* const* padded_part(const RowList& list, Index first, void* (&copy)[length]) {
  if (first + Index{length} <= list.count) return list.rows + first;
  std::fill(std::copy(list.rows + first, list.rows + list.count, copy), copy + length,
            list.rows[list.count - 1]);
  return copy;
}

/// Calls use(row, first, count, stretch, cursor) for each stretch of a list, padded with its last entry, and
/// each `stream_rows` rows of the product. The cursor is `lead` entries ahead.
template <class Stored, Index stretch, Index lead, class Use>
HWY_INLINE void for_each_stretch(const RowList& list, Index height, const Use& use) {
  static_assert(lead <= stream_overrun);
  void* padded[stretch];
  for (Index first = 0; first < list.count; first += stretch) {
    const Index count = std::min(stretch, list.count - first);
    void* const* rows = padded_part(list, first, padded);
    RowCursor<false> cursor(list.rows + first + lead, count, bytes_in<Stored>(list.width));
    for (Index row = 0; row < height; row += stream_rows) use(row, first, count, rows, cursor);
    cursor.fetch_rest();
  }
}

HWY_INLINE Integers greater_interleaved(Integers left, Integers right) {
  const Tag<std::int32_t> tag;
  return hn::Max(hn::InterleaveLower(tag, left, right), hn::InterleaveUpper(tag, left, right));
}

template <class D>
HWY_INLINE hn::Vec128<std::int32_t> greatest_of_blocks(D /*tag*/, hn::Vec<D> vector) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return vector;
  } else {
    const hn::Half<D> half;
    return greatest_of_blocks(half, hn::Max(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

/// For each row, the unit in which the greatest of its vector of magnitude_bits fills 16 bits with a sign.
HWY_INLINE void choose_weight_units(const Integers (&greatest)[stream_rows], float* units, float* inverses) {
  const Integers rows = greater_interleaved(greater_interleaved(greatest[0], greatest[2]),
                                            greater_interleaved(greatest[1], greatest[3]));
  // The floor keeps a unit and its inverse normal. The row's greatest weight is one.
  const auto bound = hn::Max(greatest_of_blocks(Tag<std::int32_t>(), rows),
                             hn::Set(hn::Full128<std::int32_t>(), std::bit_cast<std::int32_t>(0x1p-106F)));
  const hn::Full128<float> floats;
  const auto unit = hn::Mul(hn::BitCast(floats, bound), hn::Set(floats, 1.0F / 32767));
  hn::StoreU(unit, floats, units);
  hn::StoreU(hn::Div(hn::Set(floats, 1.0F), unit), floats, inverses);
}

/// Added before rounding, or many equal weights beside one great one would all err the same way.
inline constexpr auto dither = [] {
  std::array<float, byte_stretch> evenly_spread{};
  for (Index key = 0; key < byte_stretch; ++key)
    evenly_spread[key] = (static_cast<float>(key * 39 % byte_stretch) + 0.5F) / byte_stretch - 0.5F;
  return evenly_spread;
}();

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
