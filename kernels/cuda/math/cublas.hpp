// Batched matrix products by cuBLAS, which is loaded on first use so that the program starts without it.
#pragma once

#include "kernels/common/matrix_product.hpp"

namespace sdpa::kernels::cuda {

/// Dense row-major matrices, one after another.
using MatrixBatch = DenseMatrix;

/// `count` products, whose matrices lie one after another. float32 is without TF32.
void multiply_matrices(const MatrixProduct& product, std::int64_t count, void* stream);

struct Multiplier {
  std::int64_t count;  ///< Matrices in each batch.
  bool float64;        ///< Else float32.
  void* stream;

  /// result = left * right. `result` is not transposed.
  void operator()(const MatrixBatch& result, const MatrixBatch& left, const MatrixBatch& right) const {
    multiply_matrices({float64 ? Element::float64 : Element::float32, result, left, right}, count, stream);
  }
};

}  // namespace sdpa::kernels::cuda
