#pragma once

#include "kernels/cuda/tile/divisor.hpp"
#include "kernels/cuda/tile/ptx.cuh"

namespace sdpa::kernels::cuda {

/// The rows of a matrix that a list of indices names, each a run of them. A *slot* is a place among those
/// rows, in the order of the list.
struct PickedRows {
  const std::int32_t* indices = nullptr;  ///< Null where rows are not picked.
  Divisor run{};
  int slots = 0;
  int begin = 0;  ///< Only the rows from here up to `end` count.
  int end = 0;

  SDPA_DEVICE explicit operator bool() const { return indices != nullptr; }

  /// -1 for padding, and for a row that does not count.
  SDPA_DEVICE int row_in(int slot) const {
    if (slot >= slots) return -1;
    const std::int64_t row =
        std::int64_t{__ldg(indices + run.quotient(slot))} * run.value + run.remainder(slot);
    return row >= begin && row < end ? static_cast<int>(row) : -1;
  }

  /// An empty slot reads the first row that counts: its page is in use, and so holds no NaN.
  SDPA_DEVICE int row_to_read(int slot) const { return indices == nullptr ? slot : max(row_in(slot), begin); }
};

}  // namespace sdpa::kernels::cuda
