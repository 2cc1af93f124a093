#include "kernels/cpu/backward_pass.hpp"

#include <array>

namespace sdpa::kernels::cpu {

SelectedGradients::SelectedGradients(Arena& arena, const Shape& shape) {
  const Index rows = shape.top_k != 0 ? most_keys(shape) : 0;
  own_ = {arena.matrix<float>(rows, shape.head_dim), arena.matrix<float>(rows, shape.value_dim)};
}

KeyGradients SelectedGradients::cleared(const QueryBlock& block) const {
  clear(own_.dk, block.keys().end);
  clear(own_.dv, block.keys().end);
  return own_;
}

void SelectedGradients::add_to(KeyGradients sums, const QueryBlock& block) const {
  const auto blend = loops().floats.blend;
  for (Index place = 0; place < block.keys().end; ++place) {
    const Index key = block.group().selected[place];
    blend(sums.dk.row(key), 1, own_.dk.row(place), 1, own_.dk.stride);
    blend(sums.dv.row(key), 1, own_.dv.row(place), 1, own_.dv.stride);
  }
}

Deltas::Deltas(Arena& arena, const Shape& shape, const Operands& operands)
    : operands_(operands),
      lanes_(loops().floats.lanes),
      words_(divide_up(shape.value_dim, operands.per_word)),
      transposer_(arena, shape),
      rows_(arena.matrix<float>(lanes_, words_)),
      columns_(arena.matrix<float>(Transposer<float>::height(words_), lanes_)),
      square_(arena.matrix<float>(lanes_, lanes_)) {}

void Deltas::compute(const BackwardParams& params, QueryBlock& block, float* deltas) const {
  const Shape& shape = params.forward.shape;
  const RowList& out = block.out();
  const RowList grad_out = block.list(shape, params.grad_out, shape.value_dim);
  for (Index first = 0; first < block.size(); first += lanes_) {
    const Index count = std::min(lanes_, block.size() - first);
    operands_.pack_along(out.part(first, count), rows_);
    transposer_.pack(operands_.pack_along, grad_out.part(first, count), words_, columns_);
    operands_.multiply({rows_.data, rows_.stride, 1, columns_, square_, count, lanes_, words_});
    for (Index row = 0; row < count; ++row) deltas[first + row] = square_.row(row)[row];
  }
}

void write_key_gradients(const BackwardParams& params, const Group& group, KeyGradients sums, Index splits,
                         Range keys) {
  const Shape& shape = params.forward.shape;
  const RowLoops<float>& floats = loops().floats;
  constexpr Index stretch = 64;
  alignas(cache_line) std::array<void*, stretch> addresses;
  Arena arena(static_cast<void*>(addresses.data()));
  KeyLister lister(arena, stretch);
  const auto write = [&](Matrix<float> from, float factor, const Rows& to, Index width) {
    for (Index first = keys.begin; first < keys.end; first += stretch) {
      const Range part{first, std::min(keys.end, first + stretch)};
      for (Index split = 1; split < splits; ++split)
        floats.blend(from.row(first), 1, from.row(split * shape.kv_len + first), 1,
                     length_of(part) * from.stride);
      write_rows(from.from(first), factor, lister.list(params.forward, group, to, width, part));
    }
  };
  write(sums.dk, static_cast<float>(shape.scale), params.dk, shape.head_dim);
  write(sums.dv, keep_factor<float>(shape), params.dv, shape.value_dim);
}

}  // namespace sdpa::kernels::cpu
