// Matrices in float64, and their product.
#pragma once

#include <span>
#include <vector>

#include "sdpa/tensor.hpp"
#include "support/thread_pool.hpp"

namespace sdpa::reference {

struct Dense {
  Dense(std::int64_t row_count, std::int64_t column_count)
      : rows(row_count), columns(column_count), values(static_cast<std::size_t>(rows * columns)) {}

  std::span<double> row(std::int64_t index) { return std::span(values).subspan(index * columns, columns); }
  std::span<const double> row(std::int64_t index) const {
    return std::span(values).subspan(index * columns, columns);
  }
  Dense transposed() const;

  std::int64_t rows, columns;
  std::vector<double> values;
};

/// Those rows of matrix `number` of a packed tensor.
Dense load_rows(const TensorView& view, std::int64_t number, std::span<const std::int64_t> rows);

/// left * right^T
Dense multiply_by_rows(const Dense& left, const Dense& right, ThreadPool& pool);

}  // namespace sdpa::reference
