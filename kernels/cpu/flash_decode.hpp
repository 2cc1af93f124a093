// The flash forward pass for a block of so few queries that they would leave most lanes empty.
//
// K and V are read in place, once for all the heads of the group, with the features across the lanes. The
// online softmax runs along each row. Reading a block of keys fetches its values, and reading those fetches
// the next keys, so that memory is never idle.
#pragma once

#include "kernels/cpu/forward_pass.hpp"

namespace sdpa::kernels::cpu {

class FlashDecode {
 public:
  /// With more rows, packing K and V for the panels pays.
  static constexpr Index most_rows = 12;

  FlashDecode(Arena& arena, const Shape& shape);

  void attend(const ForwardParams& params, QueryBlock& block, Range keys, const Output& output);

 private:
  Index key_block_;
  KeyLister key_lister_, value_lister_;
  RowScorer<float> scorer_;
  Matrix<float> queries_, scores_, value_sums_;
};

}  // namespace sdpa::kernels::cpu
