// Which loops multiply a decoding block's keys and values: floats, pairs of bfloat16, bytes or 16-bit
// integers.
#pragma once

#include "kernels/cpu/short_streams.hpp"

namespace sdpa::kernels::cpu {

class DecodeProducts {
 public:
  /// For `rows` queries to each KV head, which see `keys` keys.
  DecodeProducts(const ForwardParams& params, Index rows, Index keys);

  /// A list of keys is best cut at multiples of this.
  Index stretch() const { return in_fixed_point_ ? byte_stretch : 1; }
  /// What the weights must be rounded to.
  const Operands& weights() const { return weights_; }

  void pack_query(const RowList& query, Matrix<float> to);
  /// False if these keys show that the queries need more bits. Pack them all again, and repeat the call.
  bool score(Matrix<float> queries, const RowList& keys, Matrix<float> scores);
  void accumulate(Matrix<float> weights, const RowList& values, Matrix<float> sums) const {
    accumulate_(weights, rows_, values, sums);
  }

 private:
  const Shape& shape_;
  Index rows_;
  const Operands& weights_;
  const StreamLoops* keys_;
  ShortStreams short_keys_;  ///< While it has loops, they stand in for those of `keys_`.
  decltype(StreamLoops::accumulate) accumulate_;
  bool in_fixed_point_;
  float query_error_ = 0;
};

}  // namespace sdpa::kernels::cpu
