#include "kernels/cpu/flash_panels.hpp"

#include <array>
#include <utility>

namespace sdpa::kernels::cpu {

FlashPanels::FlashPanels(Arena& arena, const Shape& shape, const Tiling& tiling)
    : loops_(loops()),
      operands_(operands_for(shape)),
      integers_(integer_loops_for(shape)),
      rule_(score_rule<float>(shape)),
      panel_(loops_.panel),
      key_block_(tiling.keys),
      words_(divide_up(shape.head_dim, operands_.per_word)),
      query_height_(Transposer<float>::height(words_)),
      sum_height_(round_up(shape.value_dim, loops_.floats.lanes)),
      lister_(arena, tiling.keys),
      prefetcher_(arena, look_ahead_capacity(tiling)),
      transposer_(arena, shape),
      mask_(arena, shape, tiling, panel_),
      queries_(arena.array<float>(tiling.rows * query_height_)),
      value_sums_(arena.array<float>(tiling.rows * sum_height_)),
      keys_(arena.matrix<float>(tiling.keys, words_)),
      values_(arena.matrix<float>(tiling.keys / operands_.per_word, shape.value_dim)),
      scores_{arena.array<float>(tiling.keys * panel_), panel_},
      maxima_(arena.array<float>(tiling.rows)),
      sums_(arena.array<float>(tiling.rows)),
      corrections_(arena.array<float>(panel_)),
      started_(arena.array<bool>(tiling.rows / panel_)),
      fixed_scores_(arena, integers_, shape, tiling, panel_),
      fixed_values_(arena, integers_, 1, tiling.keys, shape.value_dim),
      fixed_weights_(weight_room(arena, integers_, tiling.keys, panel_)) {}

void FlashPanels::attend(const Job& job) {
  const ForwardParams& params = job.params;
  QueryBlock& block = job.block;
  const Range keys = job.keys;
  const Shape& shape = params.shape;
  const Index rows = block.size();
  const RowList queries = block.list(shape, params.q, shape.head_dim);
  tries_fixed_point_ = integers_ != nullptr && fixed_point_pays(shape, block.group(), 64);
  for (Index first = 0; first < rows; first += panel_) {
    const Index count = std::min(panel_, rows - first);
    transposer_.pack(operands_.pack_along, queries.part(first, count), words_, queries_of(first));
    if (tries_fixed_point_) fixed_scores_.take_queries(first, queries_of(first), count);
  }
  std::fill_n(maxima_, round_up(rows, panel_), no_keys<float>.maximum);
  std::fill_n(sums_, round_up(rows, panel_), 0.0F);
  std::fill_n(started_, divide_up(rows, panel_), false);

  MaskSurvey& survey = mask_.survey();
  survey.take(params, block, keys);
  for (Range packed = survey.first_piece(block, keys, key_block_), next; length_of(packed) > 0;
       packed = next) {
    next = survey.first_piece(block, {packed.end, keys.end}, key_block_);
    const Matrix<float> key_rows = pack_keys(job, packed);
    if (tries_fixed_point_) fixed_scores_.take_keys(key_rows, length_of(packed));
    operands_.pack_across(lister_.list(params, block.group(), params.v, shape.value_dim, packed), values_);
    has_fixed_values_ = false;
    look_ahead(job, next, key_block_, lister_, prefetcher_);
    // The first product may have the mask to fetch.
    const Index fetching_rows = (shape.mask == MaskType::none ? length_of(packed) : 0) + shape.value_dim;
    prefetcher_.spread_over(divide_up(rows, panel_) * fetching_rows / product_rows);
    for (Index first = 0; first < rows; first += panel_)
      attend_panel({params, block, first, std::min(panel_, rows - first)}, packed, key_rows);
  }

  for (Index first = 0; first < rows; first += panel_) {
    if (!started_[first / panel_]) clear(sums_of(first), sum_height_);
    transposer_.unpack(sums_of(first), shape.value_dim, std::min(panel_, rows - first),
                       [&](Index column, Index count, Matrix<float> values) {
                         std::array<Softmax<float>, widest_panel> softmaxes;
                         for (Index row = 0; row < count; ++row)
                           softmaxes[row] = {maxima_[first + column + row], sums_[first + column + row]};
                         job.output.put(first + column, count, values, softmaxes.data());
                       });
  }
}

Matrix<float> FlashPanels::pack_keys(const Job& job, Range keys) {
  const ForwardParams& params = job.params;
  const Shape& shape = params.shape;
  const RowList list = lister_.list(params, job.block.group(), params.k, shape.head_dim, keys);
  const bool whole_words = words_ * Index{sizeof(float)} == list.row_bytes() &&
                           reinterpret_cast<std::uintptr_t>(list.rows[0]) % alignof(float) == 0;
  if (whole_words && !tries_fixed_point_ && shape.page_size == 0 && shape.top_k == 0 &&
      params.k.row_stride == shape.head_dim)
    return {static_cast<float*>(list.rows[0]), words_};
  operands_.pack_along(list, keys_);
  return keys_;
}

void FlashPanels::attend_panel(const Columns& columns, Range packed, Matrix<float> keys) {
  const Range seen = mask_.select(columns, packed);
  if (length_of(seen) == 0) return;
  const Index per_word = operands_.per_word;
  const Index first_key = packed.begin + seen.begin;
  const Tile tile{scores_, length_of(seen), round_up(columns.count, loops_.floats.lanes)};

  Lookahead* const mask_rows = mask_.lookahead(tile.keys / product_rows);
  Lookahead* const lookahead = mask_rows != nullptr ? mask_rows : prefetcher_.lookahead();
  // Scores too large for fixed point make peaked rows, whose output would show any rounding of V. So they
  // decide for both.
  const bool is_fixed = tries_fixed_point_ && fixed_scores_.multiply(columns, seen.begin, tile, lookahead);
  if (!is_fixed) {
    operands_.multiply({.a = keys.row(seen.begin),
                        .a_row_stride = keys.stride,
                        .a_step_stride = 1,
                        .b = queries_of(columns.first),
                        .c = scores_,
                        .rows = tile.keys,
                        .columns = tile.columns,
                        .steps = words_,
                        .lookahead = lookahead});
  }
  mask_.score(columns, tile, rule_, nullptr);
  const bool rounds_later = per_word > 1 && columns.params.shape.dropout != 0;
  auto exponentiate = is_fixed ? integers_->exponentiate : loops_.tiles.exponentiate;
  if (per_word > 1 && !rounds_later) exponentiate = loops_.tiles.exponentiate_to_pairs;
  exponentiate(tile, rule_.exponent_factor, maxima_ + columns.first, sums_ + columns.first, corrections_);
  columns.drop(tile, first_key);
  if (rounds_later) operands_.round_across(tile);
  bool& started = started_[columns.first / panel_];
  const Product<float> product{.a = values_.row(seen.begin / per_word),
                               .a_row_stride = 1,
                               .a_step_stride = values_.stride,
                               .b = scores_,
                               .c = sums_of(columns.first),
                               .rows = columns.params.shape.value_dim,
                               .columns = tile.columns,
                               .steps = divide_up(tile.keys, per_word),
                               .accumulate = started,
                               .column_factors = corrections_,
                               .lookahead = prefetcher_.lookahead()};
  if (is_fixed && !std::exchange(has_fixed_values_, true)) fixed_values_.take(0, values_, length_of(packed));
  if (!is_fixed || !fixed_values_.add_across(seen.begin, tile, fixed_weights_, product))
    operands_.multiply(product);
  started = true;
}

}  // namespace sdpa::kernels::cpu
