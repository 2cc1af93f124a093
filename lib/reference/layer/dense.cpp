#include "reference/layer/dense.hpp"

#include <algorithm>
#include <array>

#include "core/dtype.hpp"
#include "core/tensors.hpp"
#include "reference/vectors.hpp"

namespace sdpa::reference {
namespace {

using Four = double __attribute__((vector_size(32), aligned(8), may_alias));
constexpr std::int64_t tile_rows = 4;
constexpr std::int64_t tile_columns = 3;

/// Twelve dot products at once, so that each load serves several. Past an edge the last row stands in.
SDPA_WIDE void multiply_tile(const Dense& left, const Dense& right, std::int64_t row, std::int64_t column,
                             Dense& result) {
  std::array<const double*, tile_rows> a{};
  std::array<const double*, tile_columns> b{};
  for (std::int64_t i = 0; i < tile_rows; ++i) a[i] = left.row(std::min(row + i, left.rows - 1)).data();
  for (std::int64_t j = 0; j < tile_columns; ++j)
    b[j] = right.row(std::min(column + j, right.rows - 1)).data();
  Four sums[tile_rows][tile_columns]{};
  const std::int64_t whole = left.columns / 4 * 4;
  for (std::int64_t at = 0; at < whole; at += 4) {
#pragma GCC unroll 12
    for (std::int64_t n = 0; n < tile_rows * tile_columns; ++n) {
      sums[n / tile_columns][n % tile_columns] += *reinterpret_cast<const Four*>(a[n / tile_columns] + at) *
                                                  *reinterpret_cast<const Four*>(b[n % tile_columns] + at);
    }
  }
#pragma GCC unroll 12
  for (std::int64_t n = 0; n < tile_rows * tile_columns; ++n) {
    const std::int64_t i = n / tile_columns, j = n % tile_columns;
    double sum = sums[i][j][0] + sums[i][j][1] + sums[i][j][2] + sums[i][j][3];
    for (std::int64_t at = whole; at < left.columns; ++at) sum += a[i][at] * b[j][at];
    if (row + i < left.rows && column + j < right.rows) result.row(row + i)[column + j] = sum;
  }
}

}  // namespace

Dense Dense::transposed() const {
  Dense other(columns, rows);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) other.values[j * rows + i] = values[i * columns + j];
  }
  return other;
}

Dense load_rows(const TensorView& view, std::int64_t number, std::span<const std::int64_t> rows) {
  Dense matrix(std::ssize(rows), view.shape[3]);
  for (std::int64_t i = 0; i < matrix.rows; ++i)
    load_elements(view.data, view.dtype, row_offset(view, 0, number, rows[i]), matrix.row(i));
  return matrix;
}

Dense multiply_by_rows(const Dense& left, const Dense& right, ThreadPool& pool) {
  constexpr std::int64_t task_rows = 8 * tile_rows;
  Dense result(left.rows, right.rows);
  pool.run((left.rows + task_rows - 1) / task_rows, [&](std::int64_t task, int /*thread*/) {
    for (std::int64_t column = 0; column < right.rows; column += tile_columns) {
      for (std::int64_t row = task * task_rows; row < std::min(left.rows, (task + 1) * task_rows);
           row += tile_rows)
        multiply_tile(left, right, row, column, result);
    }
  });
  return result;
}

}  // namespace sdpa::reference
