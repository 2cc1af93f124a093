// How a problem is cut into blocks, from the sizes of the caches, the shape and the number of threads.
//
// A group is one KV head of one sequence. Its rows are those of all the query heads that read it, ordered by
// query and then by head. So the heads share every read of K and V, and neighbouring rows see similar keys.
#pragma once

#include "kernels/cpu/loops.hpp"

namespace sdpa::kernels::cpu {

inline Index heads_per_group(const Shape& shape) { return shape.heads / shape.kv_heads; }
inline Index group_count(const Shape& shape) { return shape.batch * shape.kv_heads; }
/// That one query sees.
inline Index most_keys(const Shape& shape) {
  return shape.top_k == 0 ? shape.kv_len : std::min(shape.kv_len, shape.top_k * shape.top_k_block);
}

struct Tiling {
  Index rows = 0;    ///< In a block of queries; whole panels.
  Index keys = 0;    ///< In a block of keys; whole cache lines of floats.
  Index blocks = 0;  ///< Of queries, in the longest group.
  Index bundle = 1;  ///< KV heads in a group, which only decoding takes several of.
};

/// `row_copies` and `key_copies` say how many times head_dim + value_dim floats are kept for each; under one,
/// the rows outgrow the second cache. The scores of `cached_rows` stay in the first cache.
Tiling choose_tiling(const Shape& shape, int threads, double row_copies, double key_copies,
                     Index cached_rows = loops().panel);

/// The same where blocks of queries must follow the block mask or top_k, if there is one.
Tiling fitted_to_sparsity(const Shape& shape, Tiling tiling);

/// Into how many parts to cut each of `tasks`, at most `limit`, so that no thread is left idle for long.
Index choose_splits(const Shape& shape, Index tasks, int threads, Index limit);

/// The same for the keys of a forward pass's `blocks`.
Index choose_key_splits(const Shape& shape, Index blocks, int threads);

/// A block length of at most `limit`, which is a multiple of `unit`, that cuts `length` evenly.
Index even_step(Index length, Index limit, Index unit);

}  // namespace sdpa::kernels::cpu
