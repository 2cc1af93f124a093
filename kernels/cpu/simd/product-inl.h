// The one matrix product behind every kernel. A register tile is 6 rows by 2 vectors, or by 4 where there are
// 32 registers: each step loads one row of b and broadcasts one entry of a for each row.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

HWY_INLINE void fetch_burst(Lookahead& lookahead) {
  void* const* end =
      lookahead.next + std::min<Index>(lookahead.rows_per_burst, lookahead.end - lookahead.next);
  for (void* const* row = lookahead.next; row != end; ++row) {
    for (Index byte = 0; byte < lookahead.row_bytes; byte += cache_line)
      fetch(static_cast<const char*>(*row) + byte);
  }
  lookahead.next = end;
}

template <class T, class Format>
HWY_INLINE auto zero_sum() {
  if constexpr (Format::is_fixed_point) {
    return typename Format::Sum{};
  } else {
    return splat(T{0});
  }
}

/// A burst of fetches comes before each `stretch` of steps.
template <class T, class Format, int height, int vectors>
HWY_INLINE void multiply_tile(const Product<T>& product, Index stretch, const T* a, const T* b, T* c,
                              const T* factors, Index first_row, Index first_column) {
  decltype(zero_sum<T, Format>()) totals[height][vectors];
  SDPA_UNROLLED
  for (auto& row : totals) {
    SDPA_UNROLLED
    for (auto& sum : row) sum = zero_sum<T, Format>();
  }
  const Index a_row_stride = product.a_row_stride;
  const Index a_step_stride = product.a_step_stride;
  const Index b_stride = product.b.stride;
  for (Index remaining = product.steps; remaining > 0; remaining -= stretch) {
    if (product.lookahead != nullptr) fetch_burst(*product.lookahead);
#pragma GCC unroll 2
    for (Index step = std::min(remaining, stretch); step > 0; --step, a += a_step_stride, b += b_stride) {
      Vector<T> right[vectors];
      SDPA_UNROLLED
      for (int vector = 0; vector < vectors; ++vector) right[vector] = load(b + vector * lanes<T>);
      SDPA_UNROLLED
      for (int row = 0; row < height; ++row) {
        const Vector<T> left = splat(a[row * a_row_stride]);
        if constexpr (Format::is_fixed_point) {
          Format::multiply_add(left, right, totals[row]);
        } else {
          SDPA_UNROLLED
          for (int vector = 0; vector < vectors; ++vector)
            totals[row][vector] = Format::multiply_add(left, right[vector], totals[row][vector]);
        }
      }
    }
  }
  const T* const row_units = product.row_units;
  const T* const column_units = product.column_units;
  const auto sum_at = [&](int row, int vector) SDPA_INLINED {
    if constexpr (Format::is_fixed_point) {
      const Vector<T> sum = hn::ConvertTo(Tag<T>(), Format::vector_of(totals[row][vector]));
      return hn::Mul(hn::Mul(sum, load(column_units + first_column + vector * lanes<T>)),
                     splat(row_units[first_row + row]));
    } else {
      return totals[row][vector];
    }
  };
  // Adding c last makes a long sum a sum of short ones, which rounds less.
  const Index c_stride = product.c.stride;
  const auto finish = [&](const auto& value_of) SDPA_INLINED {
    SDPA_UNROLLED
    for (int row = 0; row < height; ++row, c += c_stride) {
      c = opaque(c);
      SDPA_UNROLLED
      for (int vector = 0; vector < vectors; ++vector) store(value_of(row, vector), c + vector * lanes<T>);
    }
  };
  if (!product.accumulate) return finish(sum_at);
  Vector<T> factor[vectors];
  SDPA_UNROLLED
  for (int vector = 0; vector < vectors; ++vector)
    factor[vector] = factors != nullptr ? load(factors + vector * lanes<T>) : splat(T{1});
  finish([&](int row, int vector) SDPA_INLINED {
    return hn::MulAdd(load(c + vector * lanes<T>), factor[vector], sum_at(row, vector));
  });
}

/// Rows `begin` to `end`, which are whole tiles.
template <class T, class Format, int height, int vectors>
HWY_NOINLINE void multiply_tiles(const Product<T>& product, Index begin, Index end, Index column) {
  const T* factors = product.column_factors != nullptr ? product.column_factors + column : nullptr;
  const int halvings = product.lookahead != nullptr ? product.lookahead->halvings : 0;
  const Index stretch = ((product.steps - 1) >> halvings) + 1;
  for (Index row = begin; row < end; row += height) {
    multiply_tile<T, Format, height, vectors>(product, stretch, product.a + row * product.a_row_stride,
                                              product.b.data + column, product.c.row(row) + column, factors,
                                              row, column);
  }
}

template <class T, class Format, int vectors>
HWY_INLINE void multiply_panel(const Product<T>& product, Index column) {
  if constexpr (vectors > 1) {
    if (product.columns - column < vectors * lanes<T>)
      return multiply_panel<T, Format, vectors - 1>(product, column);
  }
  // It takes eight sums to keep the multipliers busy: so eight rows of one vector, and two tiles of four rows
  // rather than one of six and one of two.
  constexpr Index height = vectors == 1 ? 8 : product_rows;
  const Index even = product.rows / 2 * 2;
  Index tall = even / height * height;
  if (height % 4 != 0 && even - tall == 2 && tall > 0) tall -= height;
  const Index medium = tall + (even - tall) / 4 * 4;
  if (tall > 0) multiply_tiles<T, Format, height, vectors>(product, 0, tall, column);
  if (medium > tall) multiply_tiles<T, Format, 4, vectors>(product, tall, medium, column);
  if (product.rows > medium) multiply_tiles<T, Format, 1, vectors>(product, medium, product.rows, column);
}

template <class T, class Format>
void multiply(const Product<T>& product) {
  for (Index column = 0; column < product.columns; column += panel_vectors * lanes<T>)
    multiply_panel<T, Format, panel_vectors>(product, column);
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
