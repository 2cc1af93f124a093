#include "kernels/cpu/decode_products.hpp"

#include <cmath>

namespace sdpa::kernels::cpu {
namespace {

const Operands& operands_of(const Shape& shape, const Rows& tensor) {
  return tensor.element == Element::bfloat16 ? operands_for(shape) : loops().singles;
}

/// What 16-bit queries may add to the error of a score: as much as rounding its weight to the output's type.
double spare_error(const Shape& shape) { return shape.element == Element::float16 ? 0x1p-11 : 0x1p-8; }

}  // namespace

DecodeProducts::DecodeProducts(const ForwardParams& params, Index rows, Index keys)
    : shape_(params.shape),
      rows_(rows),
      // Pairs need the weights rounded, which pays only where the multipliers are the limit and not the
      // memory.
      weights_(rows > stream_rows ? operands_of(shape_, params.v) : loops().singles) {
  const StreamLoops* key_bytes = byte_streams_for(shape_, params.k.element, rows);
  const StreamLoops* value_bytes = byte_streams_for(shape_, params.v.element, rows);
  keys_ = key_bytes != nullptr ? key_bytes : &streams_for(params.k.element, operands_of(shape_, params.k));
  accumulate_ = (value_bytes != nullptr ? *value_bytes : streams_for(params.v.element, weights_)).accumulate;
  in_fixed_point_ = key_bytes != nullptr || value_bytes != nullptr;
  // Fewer keys do not repay rounding the queries and the weights.
  if (keys < byte_stretch) return;
  short_keys_ = short_streams_for(shape_, params.k.element, shape_.head_dim);
  if (const auto shorts = short_streams_for(shape_, params.v.element, shape_.value_dim).accumulate) {
    accumulate_ = shorts;
    in_fixed_point_ = true;
  }
}

void DecodeProducts::pack_query(const RowList& query, Matrix<float> to) {
  if (short_keys_.score == nullptr) return keys_->pack_queries(query, to);
  const float error = short_keys_.pack_query(query, to);
  query_error_ = std::isnan(error) ? INFINITY : std::max(query_error_, error);
}

bool DecodeProducts::score(Matrix<float> queries, const RowList& keys, Matrix<float> scores) {
  if (short_keys_.score == nullptr) {
    keys_->score(queries, rows_, keys, scores);
    return true;
  }
  const double greatest_key = short_keys_.score(queries, rows_, keys, scores);
  // Beyond this a product may overflow before it is multiplied by the query's unit.
  constexpr double greatest_safe_key = 0x1p80;
  if (greatest_key < greatest_safe_key &&
      greatest_key * query_error_ * std::abs(shape_.scale) <= spare_error(shape_))
    return true;
  short_keys_ = {};
  return false;
}

}  // namespace sdpa::kernels::cpu
