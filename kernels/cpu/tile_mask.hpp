// A mask tensor in flash. A look at its bits tells which keys of a tile can be skipped, and whether the rest need
// the mask at all. Only a tile that is left mixed has it converted and transposed.
#pragma once

#include "kernels/cpu/scoring.hpp"

namespace sdpa::kernels::cpu {

/// `keys`, less those at its start that the mask hides from all of these rows.
Range skip_hidden_keys(const Columns& columns, Range keys);

class TileMask {
 public:
  /// For scores of up to `keys` rows, `stride` apart.
  TileMask(Arena& arena, const Shape& shape, Index keys, Index stride);

  /// The part of a block of packed keys that these queries need, counted from its start. It begins at a multiple
  /// of `unit`.
  Range select(const Columns& columns, Range packed, Index unit);
  /// To the scores of what was last selected.
  void add_to(const Columns& columns, const Tile& tile, Index first_key) const;

 private:
  Matrix<float> rows_, biases_;
  bool is_needed_ = false;
};

}  // namespace sdpa::kernels::cpu
