// What the kernels of `flash` and `efficient` are given: the call, and what the host worked out from it.
#pragma once

#include <vector_types.h>

#include "kernels/cuda/named_keys.hpp"

namespace sdpa::kernels::cuda {

inline constexpr int max_splits = 128;

/// How products of queries and keys become weights.
///
/// With only a positive scale to apply, the products themselves serve as scores and the scale is folded into
/// the exponent. Otherwise they are `rewritten` as true scores. Either way the row's maximum is subtracted
/// before any multiplication, so that huge scores leave no residue and huge mask values do not overflow.
struct Scoring {
  bool rewritten = false;
  float scale = 1;
  float softcap = 0;
  float scale_over_softcap = 0;
  float unit = 1;       ///< The true score that a stored score of 1 stands for. Positive.
  float log2_unit = 1;  ///< unit * log2(e)
  int window_left = 0;
  int window_right = 0;
  std::uint32_t dropout_threshold = 0;
  float keep_scale = 1;  ///< 1 / (1 - dropout)
};

/// The masks besides windows that leave each query one run of keys.
struct Structure {
  bool any = false;
  int prefix_len = 0;
  bool chunked = false;
  Divisor chunk_size;
};

/// Of one head's block mask. It has no columns if it is off.
struct BlockMaskLayout {
  Divisor side;
  int rows = 0;
  int columns = 0;
};

/// A row's weights are exp2((score - maximum) * log2_unit) * factor. This is `row_statistics`.
struct RowStatistics {
  float maximum;
  float factor;
};

/// What the backward pass needs of a query row.
struct alignas(16) RowTerms {
  RowStatistics statistics;
  float delta;  ///< grad_out . out, which is the weighted mean of the weights' gradients.
  float padding;
};

/// A softmax over some of a row's keys.
struct alignas(8) PartialSoftmax {
  float maximum;
  float sum;
};

struct FusedArguments {
  BackwardParams params;  ///< The forward pass fills only `forward`.
  Scoring scoring;
  Structure structure;
  BlockMaskLayout block_mask;
  NamedKeys named_keys;  ///< Only the backward pass has its words.
  Divisor group{};       ///< The query heads that a block serves together.
  Divisor groups_per_kv_head{};
  Divisor page_size;
  bool aligned = false;  ///< Every row of every tensor starts and ends on a whole vector.
  bool scaled = false;   ///< Q or K has a scale.

  // The grid's x is (tile, split, slice).
  int tiles = 1;
  Divisor tiles_per_query{};  ///< In a forward pass under top_k, where no tile has two queries.
  Divisor splits;             ///< Blocks that share the keys of one tile of queries.
  Divisor slices;             ///< Blocks that share the columns of one tile of the output.

  // Rows are numbered (head, query of the whole batch).
  PartialSoftmax* partial_softmax = nullptr;  ///< (row, split)
  float* partial_out = nullptr;               ///< (row, split, partial_width)
  int partial_width = 0;
  RowTerms* row_terms = nullptr;
  float* query_sums = nullptr;  ///< dQ without its scale, where blocks add to it. See query_sums.hpp.
};

/// Of the tiles of `flash:atomic`, and of the rows that the kernel which rounds dQ's sums gives its threads.
SDPA_HOST_DEVICE inline int query_sum_width(const Shape& shape) {
  const std::int64_t widest = shape.head_dim > shape.value_dim ? shape.head_dim : shape.value_dim;
  return widest <= 64 ? 64 : (widest <= 128 ? 128 : 256);
}

/// In a block of the kernel that rounds those sums.
inline constexpr int rounding_threads = 256;

}  // namespace sdpa::kernels::cuda
