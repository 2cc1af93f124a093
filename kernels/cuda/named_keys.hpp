// The indices of top_k as a bit for each index that there can be, for kernels that walk over all the keys.
#pragma once

#include "kernels/common/visibility.hpp"
#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/tile/divisor.hpp"

namespace sdpa::kernels::cuda {

struct NamedKeys {
  std::uint32_t* words = nullptr;  ///< (query of the whole batch, head, word)
  int row_words = 0;               ///< Zero without top_k.
  int heads = 1;
  Divisor block{};

  /// All but `words`.
  static NamedKeys of(const Shape& shape) {
    if (shape.top_k == 0) return {};
    return {nullptr, static_cast<int>(divide_up(shape.kv_len, 32 * shape.top_k_block)),
            static_cast<int>(shape.top_k_per_head ? shape.kv_heads : 1), Divisor::of(shape.top_k_block)};
  }

  /// Returns the offset of `words`.
  std::int64_t add_to(WorkspaceLayout& workspace, const Shape& shape) const {
    return workspace.add({shape.total_queries, heads, row_words, sizeof(std::uint32_t)});
  }

  SDPA_HOST_DEVICE std::uint32_t* row_of(const Sequence& sequence, int kv_head, std::int64_t query) const {
    return words + ((sequence.first_query + query) * heads + (heads > 1 ? kv_head : 0)) * row_words;
  }

  SDPA_HOST_DEVICE bool holds(const std::uint32_t* row, int key) const {
    const int index = block.quotient(key);
    return (row[index >> 5] >> (index & 31) & 1) != 0;
  }
};

struct KeyMarking {
  ForwardParams params;
  NamedKeys named;
};

/// Fills `words`, if there is top_k. `kernel` calls mark_named_keys.
inline void launch_marking(Entry<KeyMarking> kernel, const KeyMarking& marking, void* stream) {
  const Shape& shape = marking.params.shape;
  if (shape.top_k > 0)
    launch(kernel, row_grid(shape.seq_len, marking.named.heads, shape.batch), warp_per_row, stream, marking);
}

}  // namespace sdpa::kernels::cuda
