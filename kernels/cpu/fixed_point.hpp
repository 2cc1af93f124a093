// Products of flash in 16-bit fixed point, which processors multiply faster than float32. Operands come as
// floats, and each product returns false where it would be too coarse. The caller then multiplies the floats.
#pragma once

#include "kernels/cpu/integer_loops.hpp"
#include "kernels/cpu/scoring.hpp"

namespace sdpa::kernels::cpu {

/// In a block. The more terms a sum has, the fewer bits are left for each.
inline constexpr Index fixed_point_keys = 128;
static_assert(fixed_point_keys <= longest_integer_sum);

/// Null unless the products of this shape may be in fixed point.
const IntegerLoops* integer_loops_for(const Shape& shape);

/// Whether each query and each key is used about `least_uses` times, to win back what it costs to round them.
/// Only the group's own sequence counts.
bool fixed_point_pays(const Shape& shape, const Group& group, Index least_uses);

/// Keys times queries. The error of a score is known beforehand, from what rounding took from each.
class FixedScores {
 public:
  /// For queries in parts of `width`. It takes no memory without `loops`.
  FixedScores(Arena& arena, const IntegerLoops* loops, const Shape& shape, const Tiling& tiling, Index width);

  /// One part, with the features down its columns.
  void take_queries(Index first_row, Matrix<float> columns, Index count);
  /// The matrix has room for `count` in whole vectors, and those further rows are cleared.
  void take_keys(Matrix<float> rows, Index count);
  bool multiply(const Columns& columns, Index first_key, const Tile& scores, Lookahead* lookahead) const;

 private:
  Integers queries_of(Index first_row) const {
    return {{queries_.words.data + first_row * height_ / 2, width_}, queries_.units + first_row};
  }

  const IntegerLoops* loops_;
  Index width_, height_;
  Integers queries_, keys_;
  Matrix<float> staging_;
  Rounding* query_roundings_ = nullptr;
  Rounding key_rounding_;
};

/// Rows that weights sum: V in the forward pass, and K, Q and dO in the backward pass. Each row's length is
/// moved into its weight, so the error of a sum goes with its own terms, whatever else is in the block.
class FixedRows {
 public:
  /// For `parts` of up to `count` rows each. It takes no memory without `loops`.
  FixedRows(Arena& arena, const IntegerLoops* loops, Index parts, Index count, Index width);

  void take(Index part, Matrix<float> rows, Index count);

  /// sums[feature][column] += sum over key of rows[first + key][feature] * weights[key][column]
  /// `product` has the sums, and how to add to them. `first` is even.
  bool add_across(Index first, const Tile& weights, Integers room, Product<float> product) const;
  /// sums[key][feature] += sum over column of weights[key][column] * rows of the part[column][feature]
  bool add_along(Index part, const Tile& weights, Integers room, Matrix<float> sums,
                 Lookahead* lookahead) const;

 private:
  Integers part_at(Index part) const { return {words_.from(part * count_ / 2), units_.row(part)}; }

  const IntegerLoops* loops_;
  Index count_, width_;
  Matrix<float> words_, units_, lengths_;
  Index* taken_ = nullptr;  ///< For each part, its rows. Zero if they do not fit fixed point.
};

/// Room for a tile of weights, rounded either way.
Integers weight_room(Arena& arena, const IntegerLoops* loops, Index keys, Index width);

}  // namespace sdpa::kernels::cpu
