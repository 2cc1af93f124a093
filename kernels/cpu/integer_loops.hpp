// The loops of products in 16-bit fixed point. Each word holds two integers that are neighbours in the
// direction of the sum. Every vector that enters a sum has a unit of its own, chosen from its Euclidean
// length so that no 32-bit sum can overflow (Cauchy-Schwarz). fixed_point.hpp says how the kernels use them.
#pragma once

#include "kernels/cpu/loops.hpp"

namespace sdpa::kernels::cpu {

/// No operand has more rows, except under `round_features`.
inline constexpr Index longest_integer_sum = 256;

struct Integers {
  Matrix<float> words;
  float* units = nullptr;
};

/// Over some vectors, the largest sums of their elements and of what rounding took from them. `squares` is
/// infinite if any vector is too large or not finite.
struct Rounding {
  float squares = 0;
  float sum = 0;
  float error_squares = 0;
  float error_sum = 0;
};

/// The loops that return a bool give false for numbers that are too large, too small or not finite.
struct IntegerLoops {
  /// It needs the Product's units.
  void (*multiply)(const Product<float>& product);
  /// For queries and keys, one in each column. Units are powers of two, so most half-precision values stay
  /// exact. The result takes in `before`.
  Rounding (*round_features)(const Tile& from, Integers to, Rounding before);
  /// For rows that weights will sum. Each is divided by its length, and then each column gets a unit.
  /// `lengths` is padded with zeros to whole vectors.
  bool (*round_rows)(const Tile& from, float* lengths, Integers to);
  /// For weights, which are first multiplied by those lengths. The sum runs down each column, or along each
  /// row.
  bool (*round_weights_across)(const Tile& from, const float* lengths, Integers to);
  bool (*round_weights_along)(const Tile& from, const float* lengths, Integers to);
  /// TileLoops::exponentiate, with no more precision than these weights keep.
  void (*exponentiate)(const Tile& tile, float exponent_factor, float* maxima, float* sums,
                       float* corrections);
  /// As in LimitLoops.
  double (*saturate)(Index rounds);
};

/// Null unless they are precise enough for this type, and faster than float32 on this processor.
const IntegerLoops* integer_loops_for(Element element);

}  // namespace sdpa::kernels::cpu
