// The flash forward pass for a block of many queries.
//
// Queries lie across the vector lanes, a panel of one register tile's width at a time, so the running maximum
// and sum are vectors and need no reduction. For each block of keys, packed once for all panels:
//   scores[key][query]    = K * Q^T                      in the first cache
//   weights               = the online softmax, in place
//   sums[feature][query]  = sums * correction + V^T * weights
// A panel multiplies only the keys that one of its queries sees. Q and the output move once; K and V are read
// once for each block of queries. Both products may be in fixed point: see fixed_point.hpp.
#pragma once

#include "kernels/cpu/fixed_point.hpp"
#include "kernels/cpu/forward_pass.hpp"
#include "kernels/cpu/tile_mask.hpp"

namespace sdpa::kernels::cpu {

class FlashPanels {
 public:
  FlashPanels(Arena& arena, const Shape& shape, const Tiling& tiling);

  void attend(const Job& job);

 private:
  Matrix<float> queries_of(Index first_row) const { return {queries_ + first_row * query_height_, panel_}; }
  Matrix<float> sums_of(Index first_row) const { return {value_sums_ + first_row * sum_height_, panel_}; }
  /// Dense keys that are words already are left where they are. Values never are: they are read down their
  /// columns.
  Matrix<float> pack_keys(const Job& job, Range keys);
  void attend_panel(const Columns& columns, Range packed, Matrix<float> keys);

  const Loops& loops_;
  const Operands& operands_;
  const IntegerLoops* integers_;
  ScoreRule<float> rule_;
  Index panel_, key_block_, words_, query_height_, sum_height_;
  KeyLister lister_;
  Prefetcher prefetcher_;
  Transposer<float> transposer_;
  TileMask mask_;
  float* queries_;
  float* value_sums_;
  Matrix<float> keys_, values_, scores_;
  float* maxima_;
  float* sums_;
  float* corrections_;
  bool* started_;  ///< For each panel: whether its value sums hold anything.
  FixedScores fixed_scores_;
  FixedRows fixed_values_;
  Integers fixed_weights_;
  bool tries_fixed_point_ = false;  ///< For this block.
  bool has_fixed_values_ = false;   ///< Of the packed keys. They are rounded when first needed.
};

}  // namespace sdpa::kernels::cpu
