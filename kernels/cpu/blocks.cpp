#include "kernels/cpu/blocks.hpp"

#include <cstring>
#include <span>
#include <utility>

namespace sdpa::kernels::cpu {
namespace {

std::byte* address(const Rows& tensor, Index offset) {
  return static_cast<std::byte*>(tensor.data) + bytes_of(tensor.element, offset);
}

}  // namespace

Group group_at(const ForwardParams& params, Index index, Index bundle) {
  const Shape& shape = params.shape;
  const Sequence sequence = sequence_at(params, index * bundle / shape.kv_heads);
  const Index heads = bundle * heads_per_group(shape);
  return {sequence, index * bundle % shape.kv_heads, heads, sequence.seq_len * heads};
}

QueryBlock::QueryBlock(Arena& arena, const Shape& shape, Index capacity)
    : capacity_(capacity),
      rows_(arena.array<QueryRow>(capacity)),
      addresses_(arena.array<void*>(capacity)),
      out_addresses_(arena.array<void*>(capacity)),
      selected_(arena.array<std::int32_t>(shape.top_k != 0 ? most_keys(shape) : 0)) {}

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
  live_ = live_keys(shape, sequence);
  out_ = list_into(out_addresses_, shape, params.out, shape.value_dim);
}

void QueryBlock::select_query(const ForwardParams& params, const Group& group, Index position) {
  const Shape shape = params.shape;  // A copy, which the stores below cannot alias.
  const Index parts = divide_up(group.heads, capacity_);
  const Index query = position / parts;
  const Index first = position % parts * capacity_;
  group_ = group;
  group_.selected = selected_;
  size_ = query < group.sequence.seq_len ? std::min(capacity_, group.heads - first) : 0;
  if (size_ == 0) return;

  const Range visible = visible_keys(shape, group.sequence, query);
  const Index room = most_keys(shape);
  Index count = 0;
  for (const std::int32_t index :
       std::span(key_indices_of(params, group.sequence, group.kv_head, query), shape.top_k)) {
    if (shape.top_k_block == 1) {
      if (index >= visible.begin && index < visible.end && count < room) selected_[count++] = index;
      continue;
    }
    const Range keys = keys_named(shape, index, visible);
    for (Index key = keys.begin; key < keys.end && count < room; ++key)
      selected_[count++] = static_cast<std::int32_t>(key);
  }
  for (Index row = 0; row < size_; ++row)
    rows_[row] = {group.kv_head * group.heads + first + row, query, {0, count}};
  out_ = list_into(out_addresses_, shape, params.out, shape.value_dim);
}

void QueryBlock::select_block(const ForwardParams& params, const Group& group, Index position) {
  const Shape& shape = params.shape;
  if (shape.top_k != 0) return select_query(params, group, position);
  if (shape.sparse_block == 0) return select(params, group, position * capacity_);
  const Index head = group.kv_head * group.heads + position % group.heads;
  const Index parts = divide_up(std::min(shape.sparse_block, shape.seq_len), capacity_);
  const Index start = position / group.heads / parts * shape.sparse_block;
  const Index first = start + position / group.heads % parts * capacity_;
  group_ = group;
  size_ = std::clamp<Index>(std::min(start + shape.sparse_block, shape.seq_len) - first, 0, capacity_);
  kept_ = kept_blocks_of(params, head, start);
  sparse_block_ = shape.sparse_block;
  for (Index row = 0; row < size_; ++row)
    rows_[row] = {head, first + row, visible_keys(shape, group.sequence, first + row)};
  out_ = list_into(out_addresses_, shape, params.out, shape.value_dim);
}

Range QueryBlock::first_piece(Range keys, Index limit, Index unit) const {
  if (kept_ != nullptr) {
    const auto skip = [&](Index key, Index end, bool kept) {
      while (key < end && (kept_[key / sparse_block_] != 0) == kept)
        key += sparse_block_ - key % sparse_block_;
      return std::min(key, end);
    };
    keys.begin = skip(keys.begin, keys.end, false);
    keys.end = skip(keys.begin, std::min(keys.end, keys.begin + 4 * limit), true);
  }
  return {keys.begin, std::min(keys.end, keys.begin + even_step(length_of(keys), limit, unit))};
}

Range QueryBlock::first_cell(Range keys, Index limit) const {
  if (length_of(keys) <= 0) return {};
  if (kept_ != nullptr || group_.selected != nullptr) return first_piece(keys, limit, 2);
  const Index step = even_step(group_.sequence.kv_len, limit, cache_line / sizeof(float));
  const Index first = keys.begin - keys.begin % step;
  const Range own = this->keys();
  return common_part({first, first + step}, {keys.begin == own.begin ? live_.begin : keys.begin,
                                             keys.end == own.end ? live_.end : keys.end});
}

RowList QueryBlock::list_into(void** addresses, const Shape& shape, const Rows& tensor, Index width) const {
  std::byte* start = address(tensor, query_offset(shape, tensor, group_.sequence, 0, 0));
  const Index head_step = bytes_of(tensor.element, tensor.head_stride);
  const Index query_step = bytes_of(tensor.element, tensor.row_stride);
  void** next = addresses;
  for (const QueryRow& row : std::span(rows_, size_))
    *next++ = start + row.head * head_step + row.query * query_step;
  return {addresses, size_, width, tensor.element};
}

RowList KeyLister::list(const ForwardParams& params, const Group& group, const Rows& tensor, Index width,
                        Range keys) {
  const Shape& shape = params.shape;
  const Index step = bytes_of(tensor.element, tensor.row_stride);
  if (group.selected != nullptr) {
    const std::int32_t* const selected = group.selected + keys.begin;
    if (shape.page_size == 0) {
      std::byte* const start = address(tensor, key_offset(params, tensor, group.sequence, group.kv_head, 0));
      for (Index at = 0; at < length_of(keys); ++at) addresses_[at] = start + selected[at] * step;
    } else {
      for (Index at = 0; at < length_of(keys); ++at)
        addresses_[at] =
            address(tensor, key_offset(params, tensor, group.sequence, group.kv_head, selected[at]));
    }
    return {addresses_, length_of(keys), width, tensor.element};
  }
  const auto enumerate = loops().addresses.enumerate;
  for (Index key = keys.begin; key < keys.end;) {
    const Index end =
        shape.page_size == 0 ? keys.end : std::min(keys.end, (key / shape.page_size + 1) * shape.page_size);
    std::byte* start = address(tensor, key_offset(params, tensor, group.sequence, group.kv_head, key));
    enumerate(start, step, end - key, addresses_ + (key - keys.begin));
    key = end;
  }
  return {addresses_, length_of(keys), width, tensor.element};
}

RowList KeyLister::list_live(const ForwardParams& params, const Group& group, const Rows& tensor, Index width,
                             Range keys) {
  const RowList rows = list(params, group, tensor, width, keys);
  if (params.shape.page_size == 0) return rows;
  const Index first =
      std::min(visible_keys(params.shape, group.sequence, 0).begin, group.sequence.kv_len - 1);
  std::fill_n(addresses_, std::clamp<Index>(first - keys.begin, 0, rows.count),
              address(tensor, key_offset(params, tensor, group.sequence, group.kv_head, first)));
  return rows;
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
          std::memset(address(tensor, offset), 0, bytes_of(tensor.element, width));
        }
      }
    }
  });
}

}  // namespace sdpa::kernels::cpu
