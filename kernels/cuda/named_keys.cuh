#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/named_keys.hpp"

namespace sdpa::kernels::cuda {

/// A warp takes a row. Each lane reads all its indices and owns every 32nd word, so it needs no atomics.
SDPA_DEVICE void mark_named_keys(const KeyMarking& marking, Origin origin) {
  const Sequence sequence = sequence_at(marking.params, origin.entry());
  if (row_of_warp() >= sequence.seq_len) return;
  const std::int32_t* const indices = key_indices_of(marking.params, sequence, origin.head(), row_of_warp());
  std::uint32_t* const row = marking.named.row_of(sequence, origin.head(), row_of_warp());
#pragma unroll 1
  for (int word = lane_index(); word < marking.named.row_words; word += warp_size) row[word] = 0;
#pragma unroll 1
  for (int at = 0; at < marking.params.shape.top_k; ++at) {
    const int index = __ldg(indices + at);
    const int word = index >> 5;
    if (index >= 0 && word < marking.named.row_words && word % warp_size == lane_index())
      row[word] |= 1U << (index & 31);
  }
}

}  // namespace sdpa::kernels::cuda
