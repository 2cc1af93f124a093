// Batched matrix products by cuBLAS, which is loaded on first use so that the program starts without it.
#pragma once

#include <cstdint>

namespace sdpa::kernels::cuda {

/// Dense row-major matrices, one after another.
struct MatrixBatch {
  void* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool transposed = false;

  MatrixBatch transpose() const { return {data, columns, rows, !transposed}; }
};

struct Multiplier {
  std::int64_t count;  ///< Matrices in each batch.
  bool float64;        ///< Else float32, without TF32.
  void* stream;

  /// result = left * right. `result` is not transposed.
  void operator()(const MatrixBatch& result, const MatrixBatch& left, const MatrixBatch& right) const;
};

}  // namespace sdpa::kernels::cuda
