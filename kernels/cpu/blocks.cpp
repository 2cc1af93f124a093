#include "kernels/cpu/blocks.hpp"

#include <cstring>
#include <span>
#include <utility>

namespace sdpa::kernels::cpu {
namespace {

std::byte* address(const Rows& tensor, Index offset, Element element) {
  return static_cast<std::byte*>(tensor.data) + offset * element_bytes(element);
}

}  // namespace

Group group_at(const ForwardParams& params, Index index, Index bundle) {
  const Shape& shape = params.shape;
  const Sequence sequence = sequence_at(params, index * bundle / shape.kv_heads);
  const Index heads = bundle * heads_per_group(shape);
  return {sequence, index * bundle % shape.kv_heads, heads, sequence.seq_len * heads};
}

QueryBlock::QueryBlock(Arena& arena, Index capacity)
    : capacity_(capacity),
      rows_(arena.array<QueryRow>(capacity)),
      addresses_(arena.array<void*>(capacity)),
      out_addresses_(arena.array<void*>(capacity)) {}

void QueryBlock::select(const ForwardParams& params, const Group& group, Index first_row) {
  group_ = group;
  size_ = std::clamp<Index>(group.rows - first_row, 0, capacity_);
  // Copies, which the stores below cannot alias.
  const Shape shape = params.shape;
  const Sequence sequence = group.sequence;
  const Index heads = group.heads;
  const Index first_head = group.kv_head * heads_per_group(shape);
  Index query = first_row / heads;
  Index head = first_row % heads;
  for (QueryRow& row : std::span(rows_, size_)) {
    row = {first_head + head, query, visible_keys(shape, sequence, query)};
    if (++head == heads) {
      head = 0;
      ++query;
    }
  }
  out_ = list_into(out_addresses_, shape, params.out, shape.value_dim);
}

RowList QueryBlock::list_into(void** addresses, const Shape& shape, const Rows& tensor, Index width) const {
  std::byte* start = address(tensor, query_offset(shape, tensor, group_.sequence, 0, 0), shape.element);
  const Index head_step = tensor.head_stride * element_bytes(shape.element);
  const Index query_step = tensor.row_stride * element_bytes(shape.element);
  void** next = addresses;
  for (const QueryRow& row : std::span(rows_, size_))
    *next++ = start + row.head * head_step + row.query * query_step;
  return {addresses, size_, width, shape.element};
}

RowList KeyLister::list(const ForwardParams& params, const Group& group, const Rows& tensor, Index width,
                        Range keys) {
  const Shape& shape = params.shape;
  const Index step = tensor.row_stride * element_bytes(shape.element);
  const auto enumerate = loops().addresses.enumerate;
  for (Index key = keys.begin; key < keys.end;) {
    const Index end =
        shape.page_size == 0 ? keys.end : std::min(keys.end, (key / shape.page_size + 1) * shape.page_size);
    std::byte* start =
        address(tensor, key_offset(params, tensor, group.sequence, group.kv_head, key), shape.element);
    enumerate(start, step, end - key, addresses_ + (key - keys.begin));
    key = end;
  }
  return {addresses_, length_of(keys), width, shape.element};
}

void clear_pages(const BackwardParams& params, const Workers& workers) {
  const Shape& shape = params.forward.shape;
  if (shape.page_size == 0) return;
  workers.run(shape.page_count, [&](Index page, int /*thread*/) {
    for (const auto& [tensor, width] : {std::pair(params.dk, shape.head_dim), {params.dv, shape.value_dim}}) {
      for (Index head = 0; head < shape.kv_heads; ++head) {
        for (Index slot = 0; slot < shape.page_size; ++slot) {
          const Index offset =
              page * tensor.batch_stride + head * tensor.head_stride + slot * tensor.row_stride;
          std::memset(address(tensor, offset, shape.element), 0, width * element_bytes(shape.element));
        }
      }
    }
  });
}

}  // namespace sdpa::kernels::cpu
