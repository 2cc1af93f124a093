// A warpgroup's matrix products. Each is started here, and runs until `ptx::await_products`.
#pragma once

#include "kernels/cuda/hopper/panels.cuh"

namespace sdpa::kernels::cuda::hopper {

/// The bytes of depth in one wgmma.
inline constexpr int step_bytes = 32;

template <int Width>
SDPA_DEVICE void pin(RegisterTile<16, Width>& tile) {
  tile.for_each([](float& value, int, int) { ptx::pin(value); });
}

/// Weights, rounded to T, as the left operands of a product with V.
template <class T, int Keys>
struct Weights {
  static constexpr int steps = Keys * static_cast<int>(sizeof(T)) / step_bytes;
  Matrices operands[steps];

  /// Half-precision operands have the layout of the scores. An FP8 one holds four neighbouring keys in a
  /// lane, where the scores have two pairs; they stay as they are, and `transpose_values` orders V to match.
  SDPA_DEVICE void round(const RegisterTile<16, Keys>& scores) {
#pragma unroll
    for (int index = 0; index < 4 * steps; ++index) {
      const float* values = &scores.values[index % 2][index / 2 * (4 / sizeof(T))];
      std::uint32_t& packed = operands[index / 4].part[index % 4];
      if constexpr (std::is_same_v<T, Float8>) {
        packed = ptx::pack_float8(values);
      } else {
        packed = ptx::pack<T>(values[0], values[1]);
      }
      ptx::pin(packed);
    }
  }
};

/// scores = q * transpose(k), over `Columns` columns.
template <class T, int Columns, int Keys, class Q, class K>
SDPA_DEVICE void start_scores(RegisterTile<16, Keys>& scores, Q q, K k) {
  pin(scores);
  ptx::begin_products();
  ptx::wgmma<T, false>(scores, q.descriptor(0, 0), k.descriptor(0, 0));
#pragma unroll
  for (int byte = step_bytes; byte < Columns * static_cast<int>(sizeof(T)); byte += step_bytes)
    ptx::wgmma<T, true>(scores, q.descriptor(0, byte), k.descriptor(0, byte));
  ptx::commit_products();
}

/// output += weights * v, in half precision.
template <class T, int Width, int Keys, class V>
SDPA_DEVICE void start_values(RegisterTile<16, Width>& output, const Weights<T, Keys>& weights, V v) {
  pin(output);
  ptx::begin_products();
#pragma unroll
  for (int step = 0; step < Weights<T, Keys>::steps; ++step)
    ptx::wgmma<T, true>(output, weights.operands[step], v.template descriptor<Depth::down>(16 * step, 0));
  ptx::commit_products();
}

/// part = weights * the columns of V from `column`, in FP8. The tile holds V transposed.
template <int Width, int Keys, class V>
SDPA_DEVICE void start_values(RegisterTile<16, Width>& part, const Weights<Float8, Keys>& weights, V v,
                              int column) {
  pin(part);
  ptx::begin_products();
  ptx::wgmma<Float8, false>(part, weights.operands[0], v.descriptor(column, 0));
#pragma unroll
  for (int step = 1; step < Weights<Float8, Keys>::steps; ++step)
    ptx::wgmma<Float8, true>(part, weights.operands[step], v.descriptor(column, step * step_bytes));
  ptx::commit_products();
}

/// output += weights * v, where both are in shared memory.
template <class T, int Width, class W, class V>
SDPA_DEVICE void start_values_of_tile(RegisterTile<16, Width>& output, W weights, V v) {
  pin(output);
  ptx::begin_products();
#pragma unroll
  for (int row = 0; row < V::height; row += 16) {
    ptx::wgmma<T, true, Depth::across, Depth::down>(output, weights.descriptor(0, 2 * row),
                                                    v.template descriptor<Depth::down>(row, 0));
  }
  ptx::commit_products();
}

/// sum = transpose(a) * b, for the first 64 columns of a and the first `Width` of b.
template <class T, int Width, class A, class B>
SDPA_DEVICE void start_columns(RegisterTile<16, Width>& sum, A a, B b) {
  static_assert(A::height == B::height);
  constexpr Depth down = Depth::down;
  pin(sum);
  ptx::begin_products();
  ptx::wgmma<T, false, down, down>(sum, a.template descriptor<down>(0, 0), b.template descriptor<down>(0, 0));
#pragma unroll
  for (int row = 16; row < A::height; row += 16)
    ptx::wgmma<T, true, down, down>(sum, a.template descriptor<down>(row, 0),
                                    b.template descriptor<down>(row, 0));
  ptx::commit_products();
}

}  // namespace sdpa::kernels::cuda::hopper
