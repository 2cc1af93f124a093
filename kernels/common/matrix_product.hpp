// A product of dense matrices, as a layer's projections are.
#pragma once

#include "kernels/common/params.hpp"

namespace sdpa::kernels {

/// Row-major in memory. `rows` and `columns` are as the product sees it, so after any transposing.
struct DenseMatrix {
  void* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool transposed = false;

  DenseMatrix transpose() const { return {data, columns, rows, !transposed}; }
  std::int64_t row_stride() const { return transposed ? rows : columns; }
};

/// result = left * right, summed in float32, or in float64 for that type. `result` is not transposed.
struct MatrixProduct {
  Element element = Element::float32;
  DenseMatrix result, left, right;
  bool accumulate = false;  ///< Adds to the result.
};

}  // namespace sdpa::kernels
