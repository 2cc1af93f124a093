#pragma once

#include "kernels/common/visibility.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/rotation.hpp"

namespace sdpa::kernels::cuda {

/// A warp takes a row, 32 columns at a time. The matrix is a Kronecker product: each lane adds up the columns
/// that are multiples of 32 away from its own, and butterflies between the lanes do the rest.
template <class Real>
SDPA_DEVICE void turn_row(const Turn& turn, Origin origin) {
  const Shape& shape = turn.params.shape;
  const Sequence sequence = sequence_at(turn.params, origin.entry());
  if (row_of_warp() >= sequence.seq_len) return;
  const std::int64_t from = query_offset(shape, turn.from, sequence, origin.head(), row_of_warp());
  const std::int64_t to = query_offset(shape, turn.to, sequence, origin.head(), row_of_warp());
#pragma unroll 1
  for (int first = 0; first < turn.width; first += warp_size) {
    const int column = first + lane_index();
    const int start = (first & -turn.size) + lane_index();
    Real value = 0;
#pragma unroll 1
    for (int step = 0; step < turn.size && column < turn.width; step += warp_size) {
      const Real term = load_element<Real>(turn.from.element, turn.from.data, from + start + step);
      value += __popc(step & first) % 2 == 0 ? term : -term;
    }
#pragma unroll 1
    for (int distance = 1; distance < min(turn.size, warp_size); distance *= 2) {
      const Real other = __shfl_xor_sync(all_lanes, value, distance);
      value = (lane_index() & distance) == 0 ? value + other : other - value;
    }
    if (column < turn.width)
      store_element(turn.to.element, turn.to.data, to + column, value * static_cast<Real>(turn.factor));
  }
}

}  // namespace sdpa::kernels::cuda
