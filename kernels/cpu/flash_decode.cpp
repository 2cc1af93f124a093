#include "kernels/cpu/flash_decode.hpp"

#include <array>

namespace sdpa::kernels::cpu {

static_assert(FlashDecode::most_rows % stream_rows == 0);

FlashDecode::FlashDecode(Arena& arena, const Shape& shape)
    : key_block_(128),
      key_lister_(arena, key_block_),
      value_lister_(arena, key_block_),
      scorer_(arena, shape, key_block_),
      queries_(arena.matrix<float>(most_rows, shape.head_dim)),
      scores_(arena.matrix<float>(most_rows, key_block_)),
      value_sums_(arena.matrix<float>(most_rows, shape.value_dim)) {}

void FlashDecode::attend(const ForwardParams& params, QueryBlock& block, Range keys, const Output& output) {
  const Shape& shape = params.shape;
  const Loops& all = loops();
  const Index rows = block.size();
  const Index lanes = all.floats.lanes;
  const float exponent_factor = scorer_.exponent_factor();
  for (const Matrix<float>& matrix : {queries_, scores_, value_sums_})
    clear(matrix, round_up(rows, stream_rows));
  all.floats.widen(block.list(shape, params.q, shape.head_dim), queries_);
  std::array<Softmax<float>, most_rows> softmaxes{};
  softmaxes.fill(no_keys<float>);

  const auto block_from = [&](Index begin) { return clamped_range(begin, begin + key_block_, keys.end); };
  Range part = block_from(keys.begin);
  RowList key_rows = key_lister_.list(params, block.group(), params.k, shape.head_dim, part);
  while (length_of(part) > 0) {
    const RowList value_rows = value_lister_.list(params, block.group(), params.v, shape.value_dim, part);
    all.streams.score(queries_, rows, key_rows, scores_, value_rows);
    for (Index row = 0; row < rows; ++row) {
      float* scores = scores_.row(row);
      Softmax<float>& softmax = softmaxes[row];
      scorer_.score(params, block, row, part, scores);
      const Softmax<float> latest =
          all.floats.exponentiate(scores, round_up(length_of(part), lanes), exponent_factor, softmax.maximum);
      scorer_.drop(shape, block, row, part, scores);
      const float factor = correction(softmax.maximum, latest.maximum, exponent_factor);
      if (factor != 1) all.floats.scale(value_sums_.row(row), factor, round_up(shape.value_dim, lanes));
      softmax = {latest.maximum, softmax.sum * factor + latest.sum};
    }
    part = block_from(part.end);
    key_rows = key_lister_.list(params, block.group(), params.k, shape.head_dim, part);
    all.streams.accumulate(scores_, rows, value_rows, value_sums_, key_rows);
  }
  for (Index row = 0; row < rows; ++row) output.put(row, value_sums_.row(row), softmaxes[row]);
}

}  // namespace sdpa::kernels::cpu
