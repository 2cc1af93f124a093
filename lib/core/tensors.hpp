// The tensors of one call, and the shapes that a Problem gives them.
#pragma once

#include <string_view>
#include <vector>

#include "core/problem.hpp"

namespace sdpa {

/// A tensor that the problem does not have is left empty.
struct Tensors {
  /// (batch, heads, seq_len, dim); ragged: (1, heads, all queries, dim).
  TensorView q, out, grad_out, dq;
  /// (batch, kv_heads, kv_len, dim); ragged: (1, kv_heads, all keys, dim); paged: (pages, kv_heads,
  /// page_size, dim).
  TensorView k, v, dk, dv;
  TensorView mask;                 ///< Problem::mask's shape, not yet broadcast.
  TensorView alibi_slopes, sinks;  ///< float32 (1, 1, 1, heads).
  TensorView q_offsets,
      kv_offsets;          ///< int32 (1, 1, 1, batch + 1): running totals of a ragged batch's lengths.
  TensorView block_table;  ///< int32 (1, 1, batch, pages of the longest sequence); unused entries are 0.
  TensorView q_scale, k_scale, v_scale;  ///< float32 (1, 1, 1, 1): what each stored element is multiplied by.
  TensorView document_offsets;           ///< int32 (1, 1, 1, documents + 1): running totals of their lengths.
  TensorView block_mask;  ///< bool (1, heads, blocks of queries, blocks of keys), contiguous; true attends.
  TensorView lse;         ///< float32 (1, batch, heads, seq_len); ragged: (1, 1, heads, all queries).
  TensorView dmask,
      dsinks;  ///< Under bias_grad, with the shapes and types of an additive mask and the sinks.
  /// int32 (batch, 1 or kv_heads, seq_len, top_k); ragged: (1, 1 or kv_heads, all queries, top_k). Each
  /// counts from its own sequence's first key, and -1 is padding.
  TensorView key_indices;
  /// A layer has these in place of q, k, v and their gradients. x, dx, and its out and grad_out are
  /// (1, batch, seq_len, embed_dim). A weight is (1, 1, outputs, inputs).
  TensorView x, dx, w_q, w_k, w_v, w_out;
};

struct TensorSpec {
  std::string_view name;
  TensorView Tensors::* member;
  TensorView view;  ///< Dense in the problem's layout, with no data.
  int rank;         ///< How many of the trailing dimensions are real.
  bool is_output;
  bool lies_in_k = false;  ///< V under shared_kv, which has K's address and strides and no memory of its own.
};

/// Every tensor that the problem has, inputs first.
std::vector<TensorSpec> tensor_specs(const Problem& problem);
/// The memory that they take together.
double total_bytes(const std::vector<TensorSpec>& specs);

inline std::int64_t element_count(const Extents& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; }
/// The size of a dense tensor.
std::int64_t byte_size(const TensorView& view);
/// Of the element `offset` from its start.
char* address_in(const TensorView& view, std::int64_t offset);

inline std::int64_t row_offset(const TensorView& view, std::int64_t batch, std::int64_t head,
                               std::int64_t row) {
  return batch * view.strides[0] + head * view.strides[1] + row * view.strides[2];
}

}  // namespace sdpa
