// Copies between the caller's tensors and the dense matrices that cuBLAS multiplies.
#pragma once

#include "kernels/common/visibility.hpp"
#include "kernels/cuda/elements.cuh"

namespace sdpa::kernels::cuda {

/// A tensor, and its copy in the accumulator's type as (batch, heads, longest length, width).
template <class Real>
struct Staging {
  ForwardParams params;
  Rows rows;
  bool of_keys;  ///< Shaped like k or v; else like q or out.
  std::int64_t width;
  Real* dense;

  SDPA_HOST_DEVICE std::int64_t heads() const { return of_keys ? params.shape.kv_heads : params.shape.heads; }
  SDPA_HOST_DEVICE std::int64_t length() const {
    return of_keys ? params.shape.kv_len : params.shape.seq_len;
  }
  Grid grid() const { return row_grid(length(), heads(), params.shape.batch); }
};

/// Calls copy(dense element, is padding, offset in the tensor) for the warp's row.
template <class Real, class Copy>
SDPA_DEVICE void for_each_in_row(const Staging<Real>& staging, Origin origin, Copy copy) {
  const std::int64_t row = row_of_warp();
  if (row >= staging.length()) return;
  const Sequence sequence = sequence_at(staging.params, origin.entry());
  const bool padding = row >= (staging.of_keys ? sequence.kv_len : sequence.seq_len);
  std::int64_t start = 0;
  if (!padding) {
    start = staging.of_keys ? key_offset(staging.params, staging.rows, sequence, origin.head(), row)
                            : query_offset(staging.params.shape, staging.rows, sequence, origin.head(), row);
  }
  Real* dense = staging.dense +
                ((origin.entry() * staging.heads() + origin.head()) * staging.length() + row) * staging.width;
#pragma unroll 2
  for (int column = lane_index(); column < staging.width; column += warp_size) {
    copy(dense[column], padding, start + column);
  }
}

/// Shorter sequences are padded with zeros. So are the keys before the window, whose pages may have been
/// freed.
template <class Real>
__global__ void math_gather(const Staging<Real> staging, Origin origin) {
  const Real scale = scale_of(staging.rows);
  const ForwardParams& params = staging.params;
  const bool is_dead =
      staging.of_keys && params.shape.page_size != 0 &&
      row_of_warp() < visible_keys(params.shape, sequence_at(params, origin.entry()), 0).begin;
  for_each_in_row(staging, origin, [&](Real& dense, bool padding, std::int64_t offset) {
    dense =
        padding || is_dead ? 0 : scale * load_element<Real>(staging.rows.element, staging.rows.data, offset);
  });
}

template <class Real>
__global__ void math_scatter(const Staging<Real> staging, Origin origin) {
  for_each_in_row(staging, origin, [&](const Real& dense, bool padding, std::int64_t offset) {
    if (!padding) store_element(staging.params.shape.element, staging.rows.data, offset, dense);
  });
}

template <class Real>
__global__ void math_backward_clear_pages(const BackwardParams params, Origin origin) {
  clear_pages<Real>(params, origin);
}

}  // namespace sdpa::kernels::cuda
