// The one matrix product behind every kernel. A register tile is 6 rows by 2 vectors, or by 4 where there are
// 32 registers: each step loads one row of b and broadcasts one entry of a for each row.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

template <class T, class Format, int height, int vectors>
HWY_INLINE void multiply_tile(const Product<T>& product, const T* a, const T* b, T* c, const T* factors) {
  Vector<T> sums[height][vectors];
  SDPA_UNROLLED
  for (auto& row : sums) {
    SDPA_UNROLLED
    for (auto& sum : row) sum = splat(T{0});
  }
  const Index a_row_stride = product.a_row_stride;
  const Index a_step_stride = product.a_step_stride;
  const Index b_stride = product.b.stride;
#pragma GCC unroll 2
  for (Index step = product.steps; step > 0; --step, a += a_step_stride, b += b_stride) {
    Vector<T> right[vectors];
    SDPA_UNROLLED
    for (int vector = 0; vector < vectors; ++vector) right[vector] = load(b + vector * lanes<T>);
    SDPA_UNROLLED
    for (int row = 0; row < height; ++row) {
      const Vector<T> left = splat(a[row * a_row_stride]);
      SDPA_UNROLLED
      for (int vector = 0; vector < vectors; ++vector)
        sums[row][vector] = Format::multiply_add(left, right[vector], sums[row][vector]);
    }
  }
  // Adding c last makes a long sum a sum of short ones, which rounds less.
  const Index c_stride = product.c.stride;
  if (product.accumulate) {
    SDPA_UNROLLED
    for (int vector = 0; vector < vectors; ++vector) {
      const Vector<T> factor = factors != nullptr ? load(factors + vector * lanes<T>) : splat(T{1});
      SDPA_UNROLLED
      for (int row = 0; row < height; ++row)
        sums[row][vector] =
            hn::MulAdd(load(c + row * c_stride + vector * lanes<T>), factor, sums[row][vector]);
    }
  }
  SDPA_UNROLLED
  for (int row = 0; row < height; ++row) {
    SDPA_UNROLLED
    for (int vector = 0; vector < vectors; ++vector)
      store(sums[row][vector], c + row * c_stride + vector * lanes<T>);
  }
}

/// Rows `begin` to `end`, which are whole tiles.
template <class T, class Format, int height, int vectors>
HWY_NOINLINE void multiply_tiles(const Product<T>& product, Index begin, Index end, Index column) {
  const T* factors = product.column_factors != nullptr ? product.column_factors + column : nullptr;
  for (Index row = begin; row < end; row += height) {
    if (product.lookahead != nullptr) fetch_some(*product.lookahead);
    multiply_tile<T, Format, height, vectors>(product, product.a + row * product.a_row_stride,
                                              product.b.data + column, product.c.row(row) + column, factors);
  }
}

template <class T, class Format, int vectors>
HWY_INLINE void multiply_panel(const Product<T>& product, Index column) {
  if constexpr (vectors > 1) {
    if (product.columns - column < vectors * lanes<T>)
      return multiply_panel<T, Format, vectors - 1>(product, column);
  }
  // Two tiles of four rows keep the multipliers busy; one of six and one of two would not.
  const Index even = product.rows / 2 * 2;
  Index tall = even / product_rows * product_rows;
  if (even - tall == 2 && tall > 0) tall -= product_rows;
  const Index medium = tall + (even - tall) / 4 * 4;
  if (tall > 0) multiply_tiles<T, Format, product_rows, vectors>(product, 0, tall, column);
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
