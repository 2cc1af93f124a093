// Where a sequence's rows are in host tensors, however they are packed or paged.
#pragma once

#include <functional>

#include "core/tensors.hpp"
#include "support/thread_pool.hpp"

namespace sdpa {

/// A row of a query-shaped or a key-shaped tensor; for the latter, `head` is a KV head.
struct RowPosition {
  std::int64_t entry = 0;
  std::int64_t head = 0;
  std::int64_t row = 0;

  auto operator<=>(const RowPosition&) const = default;
};

using TensorMember = TensorView Tensors::*;

bool is_query_shaped(TensorMember member);
bool is_key_shaped(TensorMember member);

/// In elements. The offsets and the block table must already be in `tensors`.
std::int64_t offset_of(const Tensors& tensors, TensorMember member, const RowPosition& position);

/// Of a query's one element of `lse`.
std::int64_t lse_offset_of(const Tensors& tensors, const RowPosition& query);

/// Null, unless it is q, k or v.
TensorMember scale_member(TensorMember member);
/// What the stored elements of a tensor are multiplied by: 1, unless it is q, k or v and has a scale.
double scale_of(const Tensors& tensors, TensorMember member);

/// The shape that a tensor has in a file, where nothing is paged.
Extents unpaged_shape(const Problem& problem, TensorMember member);

/// Calls visit(index, offset) on the pool's threads for each row in use; `index` counts rows of
/// unpaged_shape.
void for_each_row(const Problem& problem, const Tensors& tensors, TensorMember member, ThreadPool& pool,
                  const std::function<void(std::int64_t index, std::int64_t offset)>& visit);

}  // namespace sdpa
