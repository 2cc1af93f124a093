#include "kernels/cpu/flash_backward.hpp"

namespace sdpa::kernels::cpu {

Tiling FlashBackward::tiling(const Shape& shape, int threads) {
  if (integer_loops_for(shape) == nullptr) return choose_tiling(shape, threads, 2, 1.5);
  // As in the forward pass, more rows share each rounding of the keys.
  Tiling tiling = choose_tiling(shape, threads, 1, 1);
  tiling.keys = std::min<Index>(tiling.keys, fixed_point_keys);
  return tiling;
}

FlashBackward::FlashBackward(Arena& arena, const Shape& shape, const Tiling& tiling)
    : loops_(loops()),
      operands_(operands_for(shape)),
      integers_(integer_loops_for(shape)),
      key_block_(tiling.keys),
      dq_height_(round_up(shape.head_dim, loops_.floats.lanes)),
      lister_(arena, tiling.keys),
      prefetcher_(arena, 4 * tiling.keys),
      transposer_(arena, shape),
      mask_(arena, shape, tiling, strip),
      delta_maker_(arena, shape, operands_),
      queries_(make_packed(arena, shape.head_dim, tiling.rows)),
      grad_out_(make_packed(arena, shape.value_dim, tiling.rows)),
      dq_(arena.matrix<float>(divide_up(tiling.rows, strip) * dq_height_, strip)),
      keys_(arena.matrix<float>(tiling.keys, queries_.words)),
      keys_across_(operands_.per_word == 1 ? keys_ : arena.matrix<float>(tiling.keys / 2, shape.head_dim)),
      values_(arena.matrix<float>(tiling.keys, grad_out_.words)),
      weights_(arena.matrix<float>(tiling.keys, strip)),
      gradients_(arena.matrix<float>(tiling.keys, strip)),
      rounded_(arena.matrix<float>(operands_.per_word == 1 ? 0 : tiling.keys, strip / 2)),
      derivatives_(score_rule<float>(shape).softcap != 0 ? arena.matrix<float>(tiling.keys, strip).data
                                                         : nullptr),
      maxima_(arena.array<float>(tiling.rows)),
      inverse_sums_(arena.array<float>(tiling.rows)),
      deltas_(arena.array<float>(tiling.rows)),
      fixed_scores_(arena, integers_, shape, tiling, strip),
      fixed_keys_(arena, integers_, 1, tiling.keys, shape.head_dim),
      fixed_weights_(weight_room(arena, integers_, tiling.keys, strip)) {}

FlashBackward::Packed FlashBackward::make_packed(Arena& arena, Index width, Index rows) const {
  const Index words = divide_up(width, operands_.per_word);
  return {width, words, arena.matrix<float>(divide_up(rows, strip) * Transposer<float>::height(words), strip),
          arena.matrix<float>(rows / operands_.per_word, width),
          FixedRows(arena, integers_, divide_up(rows, strip), strip, width)};
}

void FlashBackward::pack(const RowList& from, Packed& to) const {
  operands_.pack_across(from, to.rows);
  for (Index first = 0; first < from.count; first += strip) {
    const Index count = std::min(strip, from.count - first);
    transposer_.pack(operands_.pack_along, from.part(first, count), to.words, to.columns_of(first));
    if (tries_fixed_point_) to.fixed_rows.take(first / strip, to.rows.from(first), count);
  }
}

void FlashBackward::differentiate(const BackwardParams& params, QueryBlock& block, KeyGradients sums) {
  const ForwardParams& forward = params.forward;
  const Shape& shape = forward.shape;
  const Index rows = block.size();
  tries_fixed_point_ = integers_ != nullptr && fixed_point_pays(shape, block.group(), 128);
  pack(block.list(shape, forward.q, shape.head_dim), queries_);
  for (Index first = 0; tries_fixed_point_ && first < rows; first += strip)
    fixed_scores_.take_queries(first, queries_.columns_of(first), std::min(strip, rows - first));
  pack(block.list(shape, params.grad_out, shape.value_dim), grad_out_);
  for (float* array : {maxima_, inverse_sums_, deltas_})
    std::fill(array + rows, array + round_up(rows, loops_.floats.lanes), 0.0F);
  delta_maker_.compute(params, block, deltas_);
  for (Index row = 0; row < rows; ++row) {
    const RowStatistics statistics = statistics_of(forward, block, row);
    maxima_[row] = statistics.maximum;
    inverse_sums_[row] = statistics.inverse_sum;
  }
  clear(dq_, divide_up(rows, strip) * dq_height_);

  const Range keys = block.keys();
  MaskSurvey& survey = mask_.survey();
  survey.take(forward, block, keys);
  for (Range packed = survey.first_piece(block, keys, key_block_), next; length_of(packed) > 0;
       packed = next) {
    const RowList key_rows = lister_.list(forward, block.group(), forward.k, shape.head_dim, packed);
    operands_.pack_along(key_rows, keys_);
    if (tries_fixed_point_) {
      fixed_scores_.take_keys(keys_, key_rows.count);
      fixed_keys_.take(0, keys_, key_rows.count);
    }
    if (operands_.per_word > 1) operands_.pack_across(key_rows, keys_across_);
    operands_.pack_along(lister_.list(forward, block.group(), forward.v, shape.value_dim, packed), values_);
    next = survey.first_piece(block, {packed.end, keys.end}, key_block_);
    prefetcher_.clear();
    prefetcher_.add(sums.dv.from(next.begin), length_of(next), shape.value_dim);
    prefetcher_.add(sums.dk.from(next.begin), length_of(next), shape.head_dim);
    prefetcher_.add(lister_.list(forward, block.group(), forward.k, shape.head_dim, next));
    prefetcher_.add(lister_.list(forward, block.group(), forward.v, shape.value_dim, next));
    prefetcher_.spread_over(divide_up(rows, strip) * length_of(packed) / product_rows *
                            divide_up(shape.head_dim + shape.value_dim, loops_.panel));
    for (Index first = 0; first < rows; first += strip)
      differentiate_strip({forward, block, first, std::min(strip, rows - first)}, packed, sums);
  }

  const RowList dq = block.list(shape, params.dq, shape.head_dim);
  for (Index first = 0; first < rows; first += strip) {
    transposer_.unpack(dq_of(first), dq.width, std::min(strip, rows - first),
                       [&](Index column, Index count, Matrix<float> sums_by_row) {
                         write_rows(sums_by_row, static_cast<float>(shape.scale),
                                    dq.part(first + column, count));
                       });
  }
}

void FlashBackward::differentiate_strip(const Columns& columns, Range packed, KeyGradients sums) {
  const Shape& shape = columns.params.shape;
  const Index first = columns.first;
  const Range seen = mask_.select(columns, packed);
  if (length_of(seen) == 0) return;
  const Index per_word = operands_.per_word;
  const Index first_key = packed.begin + seen.begin;
  const Tile weights{weights_, length_of(seen), round_up(columns.count, loops_.floats.lanes)};
  const Tile gradients{gradients_, weights.keys, weights.columns};

  Lookahead* const mask_rows =
      mask_.lookahead(weights.keys / product_rows * divide_up(weights.columns, loops_.panel));
  if (!tries_fixed_point_ || !fixed_scores_.multiply(columns, seen.begin, weights, mask_rows)) {
    operands_.multiply({keys_.row(seen.begin), keys_.stride, 1, queries_.columns_of(first), weights_,
                        weights.keys, weights.columns, queries_.words, false, nullptr, mask_rows});
  }
  mask_.score(columns, weights, score_rule<float>(shape), derivatives_);
  operands_.multiply({values_.row(seen.begin), values_.stride, 1, grad_out_.columns_of(first), gradients_,
                      weights.keys, weights.columns, grad_out_.words});
  columns.drop(gradients, first_key);
  loops_.tiles.differentiate(weights, gradients_.data, derivatives_, gradient_rule<float>(shape),
                             maxima_ + first, inverse_sums_ + first, deltas_ + first);
  columns.drop(weights, first_key);

  add_key_gradients(weights, columns, grad_out_, sums.dv.from(first_key));
  add_key_gradients(gradients, columns, queries_, sums.dk.from(first_key));
  if (per_word > 1) operands_.round_across(gradients);
  const Product<float> product{keys_across_.row(seen.begin / per_word),
                               1,
                               keys_across_.stride,
                               gradients_,
                               dq_of(first),
                               shape.head_dim,
                               weights.columns,
                               divide_up(weights.keys, per_word),
                               true};
  if (!tries_fixed_point_ || !fixed_keys_.add_across(seen.begin, gradients, fixed_weights_, product))
    operands_.multiply(product);
}

void FlashBackward::add_key_gradients(const Tile& tile, const Columns& columns, const Packed& right,
                                      Matrix<float> sums) {
  const Index per_word = operands_.per_word;
  if (tries_fixed_point_ &&
      right.fixed_rows.add_along(columns.first / strip, tile, fixed_weights_, sums, prefetcher_.lookahead()))
    return;
  Matrix<float> left = tile.scores;
  if (per_word > 1) {
    // The partner of an odd last query is padding, which may hold anything.
    for (Index key = 0; key < tile.keys && columns.count % 2 != 0; ++key) left.row(key)[columns.count] = 0;
    operands_.round_along(tile, rounded_);
    left = rounded_;
  }
  operands_.multiply({left.data, left.stride, 1, right.rows.from(columns.first / per_word), sums, tile.keys,
                      round_up(right.width, loops_.floats.lanes), divide_up(columns.count, per_word), true,
                      nullptr, prefetcher_.lookahead()});
}

}  // namespace sdpa::kernels::cpu
