// The flash backward pass for a block of queries, laid out as flash_panels.hpp is: queries across the lanes.
//
// For each block of keys and each strip of 64 queries, five products and no stored weights:
//   weights[key][query]   = from K * Q^T and the saved row statistics
//   gradients[key][query] = weights * (V * dO^T - delta)
//   dV += weights * dO        dK += gradients * Q        dQ^T += K^T * gradients
// All but V * dO^T may be in fixed point. That one stays as it is, since delta must cancel it.
#pragma once

#include "kernels/cpu/backward_pass.hpp"
#include "kernels/cpu/fixed_point.hpp"
#include "kernels/cpu/tile_mask.hpp"

namespace sdpa::kernels::cpu {

class FlashBackward {
 public:
  static Tiling tiling(const Shape& shape, int threads);

  FlashBackward(Arena& arena, const Shape& shape, const Tiling& tiling);

  void differentiate(const BackwardParams& params, QueryBlock& block, KeyGradients sums);

 private:
  /// Long enough for the sums over queries to pay for loading and storing dK and dV.
  static constexpr Index strip = widest_panel;

  /// Q or dO, packed for a sum over its features and for a sum over the queries.
  struct Packed {
    Index width, words;
    Matrix<float> columns, rows;
    FixedRows fixed_rows;  ///< A part for each strip.

    Matrix<float> columns_of(Index first_row) const {
      return columns.from(first_row / strip * Transposer<float>::height(words));
    }
  };

  Packed make_packed(Arena& arena, Index width, Index rows) const;
  void pack(const RowList& from, Packed& to) const;
  void differentiate_strip(const Columns& columns, Range packed, KeyGradients sums);
  void add_key_gradients(const Tile& tile, const Columns& columns, const Packed& right, Matrix<float> sums);
  Matrix<float> dq_of(Index first_row) const { return dq_.from(first_row / strip * dq_height_); }

  const Loops& loops_;
  const Operands& operands_;
  const IntegerLoops* integers_;
  Index key_block_, dq_height_;
  KeyLister lister_;
  Prefetcher prefetcher_;
  Transposer<float> transposer_;
  TileMask mask_;
  Deltas delta_maker_;
  Packed queries_, grad_out_;
  Matrix<float> dq_, keys_, keys_across_, values_, weights_, gradients_, rounded_;
  float* derivatives_;
  float* maxima_;
  float* inverse_sums_;
  float* deltas_;
  FixedScores fixed_scores_;
  FixedRows fixed_keys_;
  Integers fixed_weights_;
  bool tries_fixed_point_ = false;  ///< For this block.
};

}  // namespace sdpa::kernels::cpu
