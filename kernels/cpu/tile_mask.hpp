// A mask tensor in flash. A survey of its bits tells which keys a set of queries can skip, and whether the
// rest need the mask at all. Only a tile that is left mixed has it converted and transposed.
#pragma once

#include <array>

#include "kernels/cpu/scoring.hpp"

namespace sdpa::kernels::cpu {

/// What the mask does to each eight keys, for each `width` rows of a block.
class MaskSurvey {
 public:
  MaskSurvey(Arena& arena, const Shape& shape, Index rows, Index width);

  /// The questions below are then about this block, and parts of these keys.
  void take(const ForwardParams& params, const QueryBlock& block, Range keys);

  /// `keys`, less what is hidden at either end from the rows that start at `first_row`.
  Range shown(Index first_row, Range keys) const;
  bool changes_scores(Index first_row, Range keys) const;
  /// The block's next keys to pack: see QueryBlock::first_cell. Those that no row sees are passed over.
  Range first_piece(const QueryBlock& block, Range keys, Index limit) const;

 private:
  template <class Bits>
  void take_rows(const Columns& columns, Range keys, Bits hiding, Bits neutral);

  Index width_;
  Matrix<std::uint8_t> flags_;
  bool has_mask_;
  bool is_taken_ = false;  ///< Scattered entries are not worth a survey.
};

class TileMask {
 public:
  /// For tiles of up to `keys` by `width` scores.
  TileMask(Arena& arena, const Shape& shape, const Tiling& tiling, Index width);

  MaskSurvey& survey() { return survey_; }

  /// The part of the packed keys that these queries need, counted from their start. It begins at an even key.
  Range select(const Columns& columns, Range packed);
  /// The entries of the selected tile, for a product of `tiles` register tiles to fetch. Null if it needs
  /// none.
  Lookahead* lookahead(Index tiles);
  /// The selected tile's products to scores, under every kind of mask. `derivatives` may be null.
  void score(const Columns& columns, const Tile& tile, const ScoreRule<float>& rule,
             float* derivatives) const;

 private:
  void apply(const Columns& columns, const Tile& tile, float scale) const;

  MaskSurvey survey_;
  Matrix<float> rows_;
  std::array<void*, widest_panel> entries_;
  Lookahead lookahead_;
  Range keys_;
  bool is_needed_ = false;
};

}  // namespace sdpa::kernels::cpu
