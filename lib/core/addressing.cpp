#include "core/addressing.hpp"

#include <algorithm>

namespace sdpa {
namespace {

const std::int32_t* integers_of(const TensorView& view) {
  return static_cast<const std::int32_t*>(view.data);
}

}  // namespace

bool is_query_shaped(TensorMember member) {
  return member == &Tensors::q || member == &Tensors::out || member == &Tensors::grad_out ||
         member == &Tensors::dq || member == &Tensors::key_indices;
}

bool is_key_shaped(TensorMember member) {
  return member == &Tensors::k || member == &Tensors::v || member == &Tensors::dk || member == &Tensors::dv;
}

std::int64_t offset_of(const Tensors& tensors, TensorMember member, const RowPosition& position) {
  const TensorView& view = tensors.*member;
  const bool keys = is_key_shaped(member);
  if (keys && tensors.block_table) {
    const std::int64_t page_size = view.shape[2];
    const std::int32_t* const pages =
        integers_of(tensors.block_table) + position.entry * tensors.block_table.strides[2];
    return row_offset(view, pages[position.row / page_size], position.head, position.row % page_size);
  }
  if (tensors.q_offsets && (keys || is_query_shaped(member))) {
    const std::int64_t first = integers_of(keys ? tensors.kv_offsets : tensors.q_offsets)[position.entry];
    return row_offset(view, 0, position.head, first + position.row);
  }
  return row_offset(view, position.entry, position.head, position.row);
}

std::int64_t lse_offset_of(const Tensors& tensors, const RowPosition& query) {
  if (!tensors.q_offsets) return row_offset(tensors.lse, 0, query.entry, query.head) + query.row;
  return row_offset(tensors.lse, 0, 0, query.head) + integers_of(tensors.q_offsets)[query.entry] + query.row;
}

TensorMember scale_member(TensorMember member) {
  if (member == &Tensors::q) return &Tensors::q_scale;
  if (member == &Tensors::k) return &Tensors::k_scale;
  return member == &Tensors::v ? &Tensors::v_scale : nullptr;
}

double scale_of(const Tensors& tensors, TensorMember member) {
  const void* const scale = scale_member(member) != nullptr ? (tensors.*scale_member(member)).data : nullptr;
  return scale == nullptr ? 1 : *static_cast<const float*>(scale);
}

Extents unpaged_shape(const Problem& problem, TensorMember member) {
  Problem unpaged = problem;
  if (is_key_shaped(member)) unpaged.page_size.reset();
  const std::vector<TensorSpec> specs = tensor_specs(unpaged);
  return std::ranges::find(specs, member, &TensorSpec::member)->view.shape;
}

void for_each_row(const Problem& problem, const Tensors& tensors, TensorMember member, ThreadPool& pool,
                  const std::function<void(std::int64_t index, std::int64_t offset)>& visit) {
  const Extents shape = unpaged_shape(problem, member);
  const bool packed = problem.ragged && (is_key_shaped(member) || is_query_shaped(member));
  const std::int32_t* const starts =
      integers_of(is_key_shaped(member) ? tensors.kv_offsets : tensors.q_offsets);
  const std::int64_t rows = shape[0] * shape[1] * shape[2];
  const std::int64_t chunk = 32768 / shape[3] + 1;
  pool.run((rows + chunk - 1) / chunk, [&](std::int64_t task, int /*thread*/) {
    for (std::int64_t index = task * chunk; index < std::min(rows, (task + 1) * chunk); ++index) {
      RowPosition position{index / shape[2] / shape[1], index / shape[2] % shape[1], index % shape[2]};
      if (packed) {
        position.entry = std::upper_bound(starts, starts + problem.batch, position.row) - starts - 1;
        position.row -= starts[position.entry];
      }
      visit(index, offset_of(tensors, member, position));
    }
  });
}

}  // namespace sdpa
