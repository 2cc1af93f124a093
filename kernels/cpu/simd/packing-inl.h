// Moves rows between the caller's tensors and the kernels' buffers: conversion, transposition, pairing.
#include "kernels/cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

template <class T, class Stored>
void widen_from(const RowList& from, Matrix<T> to) {
  const Index width = from.width;
  for (Index row = 0; row < from.count; ++row) {
    const auto* source = static_cast<const Stored*>(from.rows[row]);
    T* target = to.row(row);
    Index column = 0;
    if constexpr (is_block<Stored>) {
      for (; column < width; column += elements_in<Stored>) {
        // All loads come first, since a store might alias the block. A copy of it would stall them.
        constexpr Index count = elements_in<Stored> / lanes<T>;
        Floats values[count];
        SDPA_UNROLLED
        for (Index at = 0; at < count; ++at) values[at] = load_in_block(*source, at * lanes<T>);
        SDPA_UNROLLED
        for (Index at = 0; at < count; ++at) store(values[at], target + column + at * lanes<T>);
        ++source;
      }
    } else {
      for (; column + lanes<T> <= width; column += lanes<T>)
        store(load_as<T>(source + column), target + column);
      if (column < width) store(load_part_as<T>(source + column, width - column), target + column);
    }
  }
}

inline void widen_to_floats(const RowList& from, Matrix<float> to) {
  switch (from.element) {
    case Element::float16:
      return widen_from<float, hwy::float16_t>(from, to);
    case Element::bfloat16:
      return widen_from<float, hwy::bfloat16_t>(from, to);
    case Element::float8_e4m3:
      return widen_from<float, E4M3>(from, to);
    case Element::float8_e5m2:
      return widen_from<float, E5M2>(from, to);
    case Element::int8:
      return widen_from<float, std::int8_t>(from, to);
    case Element::q8_0:
      return widen_from<float, Q8Block>(from, to);
    case Element::q4_0:
      return widen_from<float, Q4Block>(from, to);
    case Element::mxfp4:
      return widen_from<float, MxBlock>(from, to);
    case Element::nvfp4:
      return widen_from<float, NvBlock>(from, to);
    default:
      return widen_from<float, float>(from, to);
  }
}

/// Calls use(first row, first column, tile) with the rows as floats, a few at a time. A tile's "keys" are its
/// rows.
template <class Use>
void for_each_widened(const RowList& from, const Use& use) {
  constexpr Index height = 8, width = 128;
  HWY_ALIGN float staged[height * width];
  void* rows[height];
  for (Index first = 0; first < from.count; first += height) {
    const Index count = std::min(height, from.count - first);
    for (Index column = 0; column < from.width; column += width) {
      const Index columns = std::min(width, from.width - column);
      for (Index row = 0; row < count; ++row)
        rows[row] = static_cast<std::byte*>(from.rows[first + row]) + bytes_of(from.element, column);
      widen_to_floats({rows, count, columns, from.element}, {staged, width});
      use(first, column,
          Tile{{staged, width}, count, (columns + lanes<float> - 1) / lanes<float> * lanes<float>});
    }
  }
}

template <class T>
void widen(const RowList& from, Matrix<T> to) {
  if constexpr (std::is_same_v<T, float>) {
    widen_to_floats(from, to);
  } else if (from.element == Element::float64) {
    widen_from<T, T>(from, to);
  } else {
    for_each_widened(from, [&](Index first, Index column, const Tile& tile) {
      const Index columns =
          std::min(tile.columns, (from.width - column + lanes<T> - 1) / lanes<T> * lanes<T>);
      for (Index row = 0; row < tile.keys; ++row)
        std::copy_n(tile.scores.row(row), columns, to.row(first + row) + column);
    });
  }
}

template <class T, class Stored>
void narrow_to(Matrix<T> from, const T* factors, Index factor_step, RowList to) {
  for (Index row = 0; row < to.count; ++row) {
    const T* source = from.row(row);
    auto* target = static_cast<Stored*>(to.rows[row]);
    const Vector<T> factor = splat(factors[row * factor_step]);
    Index column = 0;
    for (; column + lanes<T> <= to.width; column += lanes<T>)
      store_as<T>(hn::Mul(load(source + column), factor), target + column);
    if (column == to.width) continue;
    Stored last[lanes<T>];
    store_as<T>(hn::Mul(load(source + column), factor), last);
    std::memcpy(target + column, last, (to.width - column) * sizeof(Stored));
  }
}

template <class T>
void narrow(Matrix<T> from, const T* factors, Index factor_step, const RowList& to) {
  if constexpr (std::is_same_v<T, float>) {
    if (to.element == Element::float16) return narrow_to<T, hwy::float16_t>(from, factors, factor_step, to);
    if (to.element == Element::bfloat16) return narrow_to<T, hwy::bfloat16_t>(from, factors, factor_step, to);
  }
  narrow_to<T, T>(from, factors, factor_step, to);
}

/// A vector whose 128-bit blocks come from addresses `stride` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const hn::TFromD<D>* from, Index stride) {
  constexpr Index blocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Transposes the square in each 128-bit block.
template <class T, int side>
HWY_INLINE void transpose_blocks(Vector<T> (&square)[side]) {
  const Tag<T> tag;
  SDPA_UNROLLED
  for (int round = 1; round < side; round *= 2) {
    Vector<T> next[side];
    SDPA_UNROLLED
    for (Index line = 0; line < side / 2; ++line) {
      next[2 * line] = hn::InterleaveLower(tag, square[line], square[line + side / 2]);
      next[2 * line + 1] = hn::InterleaveUpper(tag, square[line], square[line + side / 2]);
    }
    SDPA_UNROLLED
    for (int line = 0; line < side; ++line) square[line] = next[line];
  }
}

/// The loads put each block in its place, which leaves only the cheap shuffles within blocks.
template <class T>
void transpose(Matrix<T> from, Index rows, Index columns, Matrix<T> to) {
  constexpr int side = 16 / sizeof(T);
  const Tag<T> tag;
  for (Index row = 0; row < rows; row += lanes<T>) {
    for (Index column = 0; column < columns; column += side) {
      Vector<T> square[side];
      SDPA_UNROLLED
      for (int line = 0; line < side; ++line)
        square[line] = load_blocks(tag, from.row(row + line) + column, side * from.stride);
      transpose_blocks<T>(square);
      SDPA_UNROLLED
      for (int line = 0; line < side; ++line) store(square[line], to.row(column + line) + row);
    }
  }
}

template <class T>
void expand_mask(const std::uint8_t* from, Index width, T* to) {
  Index column = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; column + lanes<T> <= width; column += lanes<T>) {
      const auto hidden = hn::Eq(load_as<std::uint32_t>(from + column), splat(0U));
      store(hn::IfThenElseZero(hn::RebindMask(Tag<T>(), hidden), splat(minus_infinity<T>)), to + column);
    }
  }
  for (; column < width; ++column) to[column] = from[column] != 0 ? 0 : minus_infinity<T>;
}

template <class V>
HWY_INLINE void store_words(V words, float* to) {
  store(hn::BitCast(Tag<float>(), words), to);
}

/// Up to a vector of `T` from the `count` halves that are left in a row.
template <class T>
HWY_INLINE Vector<T> load_halves(const void* row, Index column, Index count) {
  const std::uint16_t* from = static_cast<const std::uint16_t*>(row) + column;
  return HWY_LIKELY(count >= lanes<T>) ? load_as<T>(from) : load_part_as<T>(from, count);
}

inline void round_along(const Tile& tile, Matrix<float> to) {
  for (Index key = 0; key < tile.keys; ++key) {
    const float* from = tile.scores.row(key);
    for (Index column = 0; column < tile.columns; column += 2 * lanes<float>) {
      const Floats second =
          column + lanes<float> < tile.columns ? load(from + column + lanes<float>) : splat(0.0F);
      store_words(hn::OrderedDemote2To(Tag<hwy::bfloat16_t>(), load(from + column), second),
                  to.row(key) + column / 2);
    }
  }
}

inline void round_across_to(const Tile& whole, Matrix<float> to) {
  const Tile tile = whole;
  for (Index key = 0; key < tile.keys; key += 2) {
    for (Index column = 0; column < tile.columns; column += lanes<float>) {
      const Floats second = key + 1 < tile.keys ? load(tile.scores.row(key + 1) + column) : splat(0.0F);
      store(rounded_pair(load(tile.scores.row(key) + column), second), to.row(key / 2) + column);
    }
  }
}

inline void round_across(const Tile& tile) { round_across_to(tile, tile.scores); }

inline void pair_along(const RowList& from, Matrix<float> to) {
  if (from.element != Element::bfloat16) {
    return for_each_widened(from, [&](Index first, Index column, const Tile& tile) {
      round_along(tile, to.from(first, column / 2));
    });
  }
  const Index width = from.width;
  for (Index row = 0; row < from.count; ++row) {
    for (Index column = 0; column < width; column += lanes<std::uint16_t>)
      store_words(load_halves<std::uint16_t>(from.rows[row], column, width - column),
                  to.row(row) + column / 2);
  }
}

inline void pair_across(const RowList& from, Matrix<float> to) {
  if (from.element != Element::bfloat16) {
    return for_each_widened(from, [&](Index first, Index column, const Tile& tile) {
      round_across_to(tile, to.from(first / 2, column));
    });
  }
  const Index width = from.width;
  for (Index row = 0; row < from.count; row += 2) {
    for (Index column = 0; column < width; column += lanes<float>) {
      Words pairs = load_halves<std::uint32_t>(from.rows[row], column, width - column);
      if (row + 1 < from.count) {
        const Words second = load_halves<std::uint32_t>(from.rows[row + 1], column, width - column);
        pairs = hn::Or(pairs, hn::ShiftLeft<16>(second));
      }
      store_words(pairs, to.row(row / 2) + column);
    }
  }
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
