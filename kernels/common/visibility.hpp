// Where a sequence's rows are, and which keys each of its queries sees.
#pragma once

#include "kernels/common/params.hpp"

namespace sdpa::kernels {

/// Positions begin to end - 1; begin <= end.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

SDPA_HOST_DEVICE inline Range clamped_range(std::int64_t begin, std::int64_t end, std::int64_t length) {
  begin = begin < 0 ? 0 : (begin > length ? length : begin);
  return {begin, end < begin ? begin : (end > length ? length : end)};
}

/// One entry of the batch. Either length may be zero in a ragged batch.
struct Sequence {
  std::int64_t index = 0;
  std::int64_t seq_len = 0;
  std::int64_t kv_len = 0;
  std::int64_t first_query = 0;  ///< Queries in the sequences before this one.
  std::int64_t first_key = 0;
  std::int64_t centre_shift = 0;  ///< Query i is centred on key i + centre_shift.
  const std::int32_t* document_offsets = nullptr;
};

SDPA_HOST_DEVICE inline Sequence sequence_at(const ForwardParams& params, std::int64_t index) {
  const Shape& shape = params.shape;
  Sequence sequence{index, shape.seq_len, shape.kv_len, index * shape.seq_len, index * shape.kv_len, 0};
  if (shape.ragged) {
    sequence.first_query = params.q_offsets[index];
    sequence.first_key = params.kv_offsets[index];
    sequence.seq_len = params.q_offsets[index + 1] - sequence.first_query;
    sequence.kv_len = params.kv_offsets[index + 1] - sequence.first_key;
  }
  sequence.centre_shift = shape.centre_top_left ? 0 : sequence.kv_len - sequence.seq_len;
  sequence.document_offsets = params.document_offsets;
  return sequence;
}

SDPA_HOST_DEVICE inline Range document_of(const Shape& shape, const Sequence& sequence, std::int64_t query) {
  std::int64_t first = 0;
  for (std::int64_t end = shape.documents; end - first > 1;) {
    const std::int64_t middle = (first + end) / 2;
    (sequence.document_offsets[middle] <= query ? first : end) = middle;
  }
  return {sequence.document_offsets[first], sequence.document_offsets[first + 1]};
}

/// Both ends grow with `query`, so a tile's first and last rows bound the keys of the whole tile.
/// A block mask, or top_k, may hide more.
SDPA_HOST_DEVICE inline Range visible_keys(const Shape& shape, const Sequence& sequence, std::int64_t query) {
  const std::int64_t centre = query + sequence.centre_shift;
  Range keys{centre - shape.window_left, centre + shape.window_right + 1};
  const auto keep_within = [&keys](Range bounds) {
    if (keys.begin < bounds.begin) keys.begin = bounds.begin;
    if (keys.end > bounds.end) keys.end = bounds.end;
  };
  if (shape.prefix_len > 0) keep_within({0, centre < shape.prefix_len ? shape.prefix_len : centre + 1});
  if (shape.chunk_size > 0) {
    const std::int64_t start = centre - centre % shape.chunk_size;
    keep_within(centre < 0 ? Range{} : Range{start, start + shape.chunk_size});
  }
  if (shape.documents > 0) keep_within(document_of(shape, sequence, query));
  return clamped_range(keys.begin, keys.end, sequence.kv_len);
}

/// The block mask's entries for a query: one for each block of keys.
SDPA_HOST_DEVICE inline const std::uint8_t* kept_blocks_of(const ForwardParams& params, std::int64_t head,
                                                           std::int64_t query) {
  const Shape& shape = params.shape;
  const std::int64_t rows = (shape.seq_len - 1) / shape.sparse_block + 1;
  const std::int64_t columns = (shape.kv_len - 1) / shape.sparse_block + 1;
  return params.block_mask + (head * rows + query / shape.sparse_block) * columns;
}

/// Offset in elements of a row of q, out, lse, grad_out or dq.
SDPA_HOST_DEVICE inline std::int64_t query_offset(const Shape& shape, const Rows& rows,
                                                  const Sequence& sequence, std::int64_t head,
                                                  std::int64_t query) {
  const std::int64_t start =
      shape.ragged ? sequence.first_query * rows.row_stride : sequence.index * rows.batch_stride;
  return start + head * rows.head_stride + query * rows.row_stride;
}

/// A query's `top_k` indices.
SDPA_HOST_DEVICE inline const std::int32_t* key_indices_of(const ForwardParams& params,
                                                           const Sequence& sequence, std::int64_t kv_head,
                                                           std::int64_t query) {
  return static_cast<const std::int32_t*>(params.key_indices.data) +
         query_offset(params.shape, params.key_indices, sequence, kv_head, query);
}

/// Those of the `visible` keys that an index names. Padding names none.
SDPA_HOST_DEVICE inline Range keys_named(const Shape& shape, std::int32_t index, Range visible) {
  const std::int64_t first = index * shape.top_k_block;
  return clamped_range(first < visible.begin ? visible.begin : first, first + shape.top_k_block, visible.end);
}

/// Offset in elements of a row of k, v, dk or dv.
SDPA_HOST_DEVICE inline std::int64_t key_offset(const ForwardParams& params, const Rows& rows,
                                                const Sequence& sequence, std::int64_t kv_head,
                                                std::int64_t key) {
  const Shape& shape = params.shape;
  std::int64_t start =
      shape.ragged ? sequence.first_key * rows.row_stride : sequence.index * rows.batch_stride;
  if (shape.page_size != 0) {
    start = params.block_table[sequence.index * params.block_table_stride + key / shape.page_size] *
            rows.batch_stride;
    key %= shape.page_size;
  }
  return start + kv_head * rows.head_stride + key * rows.row_stride;
}

}  // namespace sdpa::kernels
