#include "kernels/cpu/fixed_point.hpp"

namespace sdpa::kernels::cpu {
namespace {

/// A shorter sum saves less than its conversions cost.
constexpr Index least_length = 32;

/// The standard deviation that a tile's worst score may have. Rounding a weight to float16 does as much harm
/// as 2e-4 here, and to bfloat16 as 1.7e-3.
double score_tolerance(Element element) { return element == Element::float16 ? 5e-4 : 1e-3; }

/// The standard deviation of the worst product of such vectors.
double product_error(const Rounding& left, const Rounding& right, Index length) {
  const auto terms = static_cast<double>(length);
  const auto variance = [terms](const Rounding& values, const Rounding& rounded) {
    // Errors mostly cancel. Those of equal elements do not, if what they multiply has one sign.
    const double drift = double{values.sum} * rounded.error_sum / terms;
    return double{values.squares} * rounded.error_squares / terms + drift * drift;
  };
  // The other pass may use floats for the same scores, so their rounding counts too.
  return std::sqrt(variance(left, right) + variance(right, left) + 0x1p-44 * left.squares * right.squares);
}

}  // namespace

const IntegerLoops* integer_loops_for(const Shape& shape) {
  // The LSE is float32, and would show the rounding of q wherever keys are alike.
  if (shape.return_lse) return nullptr;
  if (operands_for(shape).per_word > 1 || shape.top_k != 0 ||
      std::min(shape.head_dim, shape.value_dim) < least_length)
    return nullptr;
  return integer_loops_for(shape.element);
}

bool fixed_point_pays(const Shape& shape, const Group& group, Index least_uses) {
  if (shape.sparse_block != 0 && std::min(shape.sparse_block, shape.seq_len) < least_uses) return false;
  const Sequence& sequence = group.sequence;
  const Index keys_seen = length_of(visible_keys(shape, sequence, sequence.seq_len / 2));
  return keys_seen >= least_uses &&
         saturating_product(group.rows, keys_seen) / length_of(live_keys(shape, sequence)) >= least_uses;
}

FixedScores::FixedScores(Arena& arena, const IntegerLoops* loops, const Shape& shape, const Tiling& tiling,
                         Index width)
    : loops_(loops), width_(width), height_(Transposer<float>::height(shape.head_dim)) {
  if (loops == nullptr) return;
  const Index rows = round_up(tiling.rows, width);
  const Index lanes = row_loops<float>().lanes;
  queries_ = {{arena.array<float>(rows * height_ / 2)}, arena.array<float>(rows)};
  keys_ = {arena.matrix<float>(height_ / 2, tiling.keys), arena.array<float>(tiling.keys)};
  staging_ = {arena.array<float>(height_ * lanes), lanes};
  query_roundings_ = arena.array<Rounding>(rows / width);
}

void FixedScores::take_queries(Index first_row, Matrix<float> columns, Index count) {
  query_roundings_[first_row / width_] =
      loops_->round_features({columns, height_, round_up(count, staging_.stride)}, queries_of(first_row), {});
}

void FixedScores::take_keys(Matrix<float> rows, Index count) {
  const RowLoops<float>& floats = row_loops<float>();
  clear(rows.from(count), round_up(count, floats.lanes) - count);
  key_rounding_ = {};
  for (Index first = 0; first < count; first += floats.lanes) {
    floats.transpose(rows.from(first), floats.lanes, height_, staging_);
    key_rounding_ = loops_->round_features({staging_, height_, floats.lanes},
                                           {keys_.words.from(0, first), keys_.units + first}, key_rounding_);
  }
}

bool FixedScores::multiply(const Columns& columns, Index first_key, const Tile& scores,
                           Lookahead* lookahead) const {
  const Shape& shape = columns.params.shape;
  // The backward pass may choose otherwise for the same score, and a huge bias would magnify the difference.
  if (columns.params.row_statistics != nullptr && (is_additive(shape.mask) || shape.alibi)) return false;
  const double error = product_error(query_roundings_[columns.first / width_], key_rounding_, shape.head_dim);
  if (!(std::abs(shape.scale) * error <= score_tolerance(shape.element))) return false;

  const Integers queries = queries_of(columns.first);
  loops_->multiply({.a = keys_.words.data + first_key,
                    .a_row_stride = 1,
                    .a_step_stride = keys_.words.stride,
                    .b = queries.words,
                    .c = scores.scores,
                    .rows = scores.keys,
                    .columns = scores.columns,
                    .steps = height_ / 2,
                    .lookahead = lookahead,
                    .row_units = keys_.units + first_key,
                    .column_units = queries.units});
  return true;
}

FixedRows::FixedRows(Arena& arena, const IntegerLoops* loops, Index parts, Index count, Index width)
    : loops_(loops), count_(count), width_(width) {
  if (loops == nullptr) return;
  words_ = arena.matrix<float>(parts * count / 2, width);
  units_ = arena.matrix<float>(parts, width);
  lengths_ = arena.matrix<float>(parts, count);
  taken_ = arena.array<Index>(parts);
}

void FixedRows::take(Index part, Matrix<float> rows, Index count) {
  const Tile tile{rows, count, round_up(width_, row_loops<float>().lanes)};
  taken_[part] = loops_->round_rows(tile, lengths_.row(part), part_at(part)) ? count : 0;
}

bool FixedRows::add_across(Index first, const Tile& weights, Integers room, Product<float> product) const {
  if (taken_[0] == 0 || !loops_->round_weights_across(weights, lengths_.data + first, room)) return false;
  product.a = words_.row(first / 2);
  product.a_row_stride = 1;
  product.a_step_stride = words_.stride;
  product.b = room.words;
  product.steps = divide_up(weights.keys, 2);
  product.row_units = units_.data;
  product.column_units = room.units;
  loops_->multiply(product);
  return true;
}

bool FixedRows::add_along(Index part, const Tile& weights, Integers room, Matrix<float> sums,
                          Lookahead* lookahead) const {
  room.words.stride /= 2;
  if (taken_[part] == 0 || !loops_->round_weights_along(weights, lengths_.row(part), room)) return false;
  const Integers rows = part_at(part);
  loops_->multiply({.a = room.words.data,
                    .a_row_stride = room.words.stride,
                    .a_step_stride = 1,
                    .b = rows.words,
                    .c = sums,
                    .rows = weights.keys,
                    .columns = round_up(width_, row_loops<float>().lanes),
                    .steps = divide_up(taken_[part], 2),
                    .accumulate = true,
                    .lookahead = lookahead,
                    .row_units = room.units,
                    .column_units = rows.units});
  return true;
}

Integers weight_room(Arena& arena, const IntegerLoops* loops, Index keys, Index width) {
  if (loops == nullptr) return {};
  // A stride of a power of two would crowd a column into few sets of the cache.
  const Index stride = width > cpu::loops().panel ? padded_stride<float>(width) : width;
  return {{arena.array<float>(keys / 2 * stride), stride}, arena.array<float>(std::max(keys, width))};
}

}  // namespace sdpa::kernels::cpu
