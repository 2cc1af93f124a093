// Rounds floats to 16-bit fixed point, for the products of integer_loops.hpp.
#include "kernels/cpu/integer_loops.hpp"
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

/// Operands whose every lane holds two int16.
struct IntegerPairs {
  static constexpr Index per_word = 2;
  static constexpr bool is_fixed_point = true;

  /// Highway's vectors of integers hold 64-bit lanes to GCC, which then copies each sum at every step.
  using Sum = std::int32_t __attribute__((vector_size(sizeof(Floats))));

  static HWY_INLINE Vector<std::int32_t> vector_of(Sum sum) {
    return {reinterpret_cast<decltype(Vector<std::int32_t>().raw)>(sum)};
  }
  /// The compiler may reorder sums of integers, and would run out of registers doing so.
  static HWY_INLINE Sum pinned(Vector<std::int32_t> vector) {
    Sum sum = reinterpret_cast<Sum>(vector.raw);
    asm volatile("" : "+v"(sum));
    return sum;
  }

  template <int count>
  static HWY_INLINE void multiply_add(Floats left, const Floats (&right)[count], Sum (&sums)[count]) {
    const Tag<std::int32_t> wide;
    const auto halves = [](Floats words) SDPA_INLINED { return hn::BitCast(Tag<std::int16_t>(), words); };
    if constexpr (HWY_TARGET <= HWY_AVX3_DL) {
      auto unused = hn::Zero(wide);
      SDPA_UNROLLED
      for (int at = 0; at < count; ++at)
        sums[at] = pinned(hn::ReorderWidenMulAccumulate(wide, halves(left), halves(right[at]),
                                                        vector_of(sums[at]), unused));
    } else {
      // All the products before all the sums is 6% faster on Zen 3.
      Sum products[count];
      SDPA_UNROLLED
      for (int at = 0; at < count; ++at)
        products[at] = pinned(hn::WidenMulPairwiseAdd(wide, halves(left), halves(right[at])));
      SDPA_UNROLLED
      for (int at = 0; at < count; ++at)
        sums[at] = pinned(hn::Add(vector_of(sums[at]), vector_of(products[at])));
    }
  }
};

/// A register tile without its loads. The empty statement keeps the products from being hoisted out of the
/// loop.
inline double saturate_integers(Index rounds) {
  constexpr Index rows = product_rows - 1;  // `left` keeps its register here, so a whole tile would spill.
  const volatile float unknown = 1.001F;
  Floats right[panel_vectors];
  IntegerPairs::Sum sums[rows][panel_vectors] = {};
  SDPA_UNROLLED
  for (Floats& vector : right) vector = splat<float>(unknown);
  Floats left = splat<float>(unknown);
  for (Index round = 0; round < rounds; ++round) {
    SDPA_UNROLLED
    for (auto& row : sums) {
      asm volatile("" : "+v"(left.raw));
      IntegerPairs::multiply_add(left, right, row);
    }
  }
  return 2.0 * static_cast<double>(rounds * rows * panel_vectors * lanes<std::int16_t>);
}

// Lengths in units. With what rounding adds, the product of two that meet stays under 2^31.
constexpr float largest_integer = 32700;
constexpr float feature_length = 46300;
constexpr float weight_length = largest_integer;
constexpr float column_length = 65400;

/// Sums of squares start here, so that no unit is zero and no sum denormal.
constexpr float least_squares = 0x1p-122F;

/// Adding this rounds to a whole number, and leaves it in the low bits.
constexpr float to_whole = 3 << 22;

/// Added to neighbouring weights before they are rounded down, in sixty-fourths. Rounding to nearest would
/// lose all of a long, flat tail beside one heavy key. Zero stays zero.
constexpr int dither_bits = 6;
constexpr int dither_period = 8;
alignas(64) constexpr float dither[16] = {4, 36, 20, 52, 12, 44, 28, 60, 4, 36, 20, 52, 12, 44, 28, 60};

/// Of two vectors to which `to_whole` was added, without their lowest bits.
template <int dropped_bits>
HWY_INLINE Floats paired(Floats first, Floats second) {
  const Tag<std::uint16_t> halves;
  Words low = hn::BitCast(Tag<std::uint32_t>(), first);
  if constexpr (dropped_bits > 0) low = hn::ShiftRight<dropped_bits>(low);
  const Words high = hn::ShiftLeft<16 - dropped_bits>(hn::BitCast(Tag<std::uint32_t>(), second));
  return hn::BitCast(Tag<float>(), hn::OddEven(hn::BitCast(halves, high), hn::BitCast(halves, low)));
}

struct ColumnSizes {
  Floats squares, largest, sum;
};

/// In four chains, since a sum takes longer than a load. What a caller does not use is not computed.
template <class At>
HWY_INLINE ColumnSizes measure_columns(Index rows, const At& at) {
  ColumnSizes chains[4];
  SDPA_UNROLLED
  for (ColumnSizes& chain : chains) chain = {splat(least_squares), splat(0.0F), splat(0.0F)};
  const auto take = [](ColumnSizes& chain, Floats value) SDPA_INLINED {
    chain = {hn::MulAdd(value, value, chain.squares), hn::Max(chain.largest, hn::Abs(value)),
             hn::Add(chain.sum, value)};
  };
  Index row = 0;
  for (; row + 4 <= rows; row += 4) {
    SDPA_UNROLLED
    for (int chain = 0; chain < 4; ++chain) take(chains[chain], at(row + chain));
  }
  ColumnSizes all = chains[0];
  for (; row < rows; ++row) take(all, at(row));
  SDPA_UNROLLED
  for (int chain = 1; chain < 4; ++chain) {
    all = {hn::Add(all.squares, chains[chain].squares), hn::Max(all.largest, chains[chain].largest),
           hn::Add(all.sum, chains[chain].sum)};
  }
  return all;
}

HWY_INLINE Floats least_unit(const ColumnSizes& sizes, float length) {
  return hn::Max(hn::Mul(hn::Sqrt(sizes.squares), splat(1 / length)),
                 hn::Mul(sizes.largest, splat(1 / largest_integer)));
}

/// Stores the pairs of whole(row, its place in the dither). An odd last row is paired with zero.
template <int dropped_bits, class Whole>
HWY_INLINE void store_pairs(Index rows, Matrix<float> to, const Whole& whole) {
  Index row = 0;
  float* words = to.data;
  for (; row + dither_period <= rows; row += dither_period) {
    SDPA_UNROLLED
    for (int at = 0; at < dither_period; at += 2, words += to.stride)
      store(paired<dropped_bits>(whole(row + at, at), whole(row + at + 1, at + 1)), words);
  }
  for (int at = 0; row < rows; row += 2, at += 2, words += to.stride)
    store(paired<dropped_bits>(whole(row, at), row + 1 < rows ? whole(row + 1, at + 1) : splat(to_whole)),
          words);
}

inline Rounding round_features(const Tile& given, Integers to, Rounding before) {
  const Tile from = given;
  struct {
    Floats squares, sum, error_squares, error_sum;
  } most{splat(before.squares), splat(before.sum), splat(before.error_squares), splat(before.error_sum)};
  for (Index column = 0; column < from.columns; column += lanes<float>) {
    const auto at = [&](Index row) SDPA_INLINED { return load(from.scores.row(row) + column); };
    const ColumnSizes sizes = measure_columns(from.keys, at);
    if (!hn::AllTrue(Tag<float>(), hn::Lt(sizes.squares, splat(0x1p60F)))) return {.squares = HUGE_VALF};
    const Words least = hn::BitCast(Tag<std::uint32_t>(), least_unit(sizes, feature_length));
    const Words power = hn::And(hn::Add(least, splat(0x007fffffU)), splat(0x7f800000U));
    const Floats unit = hn::BitCast(Tag<float>(), power);
    const Floats scale = hn::BitCast(Tag<float>(), hn::Sub(splat(0x7f000000U), power));
    store(unit, to.units + column);

    Floats squares[2] = {splat(0.0F), splat(0.0F)}, sums[2] = {splat(0.0F), splat(0.0F)};
    store_pairs<0>(from.keys, to.words.from(0, column), [&](Index row, int place) SDPA_INLINED {
      const Floats whole = hn::MulAdd(at(row), scale, splat(to_whole));
      const Floats error = hn::MulSub(at(row), scale, hn::Sub(whole, splat(to_whole)));
      squares[place & 1] = hn::MulAdd(error, error, squares[place & 1]);
      sums[place & 1] = hn::Add(error, sums[place & 1]);
      return whole;
    });
    most.squares = hn::Max(most.squares, sizes.squares);
    most.sum = hn::Max(most.sum, hn::Abs(sizes.sum));
    most.error_squares =
        hn::Max(most.error_squares, hn::Mul(hn::Mul(hn::Add(squares[0], squares[1]), unit), unit));
    most.error_sum = hn::Max(most.error_sum, hn::Mul(hn::Abs(hn::Add(sums[0], sums[1])), unit));
  }
  const Tag<float> tag;
  return {hn::ReduceMax(tag, most.squares), hn::ReduceMax(tag, most.sum),
          hn::ReduceMax(tag, most.error_squares), hn::ReduceMax(tag, most.error_sum)};
}

/// Whether each sum of squares lies within a factor `range` of one, or else is of `count` zeros.
template <class At>
HWY_INLINE bool is_in_range(Floats squares, float range, Index count, const At& at) {
  const auto usual = hn::And(hn::Gt(squares, splat(1 / range)), hn::Lt(squares, splat(range)));
  if (HWY_LIKELY(hn::AllTrue(Tag<float>(), usual))) return true;
  auto zeros = hn::Not(usual);
  for (Index index = 0; index < count; ++index) zeros = hn::And(zeros, hn::Eq(at(index), splat(0.0F)));
  return hn::AllTrue(Tag<float>(), hn::Or(usual, zeros));
}

/// Writes the length of each row of at(row, column) and its inverse, both padded to whole vectors. Rows of
/// zeros get zeros.
template <class At>
HWY_INLINE bool measure_rows(const Tile& tile, float range, const At& at, float* lengths, float* inverses) {
  store(splat(0.0F), inverses + (tile.keys - 1) / lanes<float> * lanes<float>);
  for (Index row = 0; row < tile.keys; ++row) {
    Floats sum = splat(least_squares);
#pragma GCC unroll 4
    for (Index column = 0; column < tile.columns; column += lanes<float>) {
      const Floats value = at(row, column);
      sum = hn::MulAdd(value, value, sum);
    }
    const float squares = hn::ReduceSum(Tag<float>(), sum);
    inverses[row] = squares;
    if (HWY_LIKELY(squares > 1 / range && squares < range)) continue;
    inverses[row] = 0;
    for (Index column = 0; column < tile.columns; column += lanes<float>) {
      if (!hn::AllTrue(Tag<float>(), hn::Eq(at(row, column), splat(0.0F)))) return false;
    }
  }
  for (Index row = 0; row < tile.keys; row += lanes<float>) {
    const Floats length = hn::Sqrt(load(inverses + row));
    store(length, lengths + row);
    store(hn::IfThenZeroElse(hn::Eq(length, splat(0.0F)), hn::Div(splat(1.0F), length)), inverses + row);
  }
  return true;
}

/// Rows get less of float32's range than weights, whose units are multiplied by theirs.
constexpr float row_range = 0x1p60F, weight_range = 0x1p100F;

inline bool round_rows(const Tile& given, float* lengths, Integers to) {
  const Tile from = given;
  float inverses[longest_integer_sum];
  const auto element = [&](Index row, Index column)
                           SDPA_INLINED { return load(from.scores.row(row) + column); };
  if (!measure_rows(from, row_range, element, lengths, inverses)) return false;
  for (Index column = 0; column < from.columns; column += lanes<float>) {
    const auto at = [&](Index row)
                        SDPA_INLINED { return hn::Mul(element(row, column), splat(inverses[row])); };
    const Floats unit = least_unit(measure_columns(from.keys, at), column_length);
    const Floats scale = hn::Div(splat(1.0F), unit);
    store(unit, to.units + column);
    store_pairs<0>(from.keys, to.words.from(0, column), [&](Index row, int /*place*/) SDPA_INLINED {
      return hn::MulAdd(at(row), scale, splat(to_whole));
    });
  }
  return true;
}

inline bool round_weights_across(const Tile& given, const float* lengths, Integers to) {
  const Tile from = given;
  for (Index column = 0; column < from.columns; column += lanes<float>) {
    const auto at = [&](Index row) SDPA_INLINED {
      return hn::Mul(load(from.scores.row(row) + column), splat(lengths[row]));
    };
    const Floats squares = measure_columns(from.keys, at).squares;
    if (!is_in_range(squares, weight_range, from.keys, at)) return false;
    const Floats unit = hn::Mul(hn::Sqrt(squares), splat(1 / weight_length));
    const Floats scale = hn::Div(splat(float{1 << dither_bits}), unit);
    store(unit, to.units + column);
    store_pairs<dither_bits>(from.keys, to.words.from(0, column), [&](Index row, int place) SDPA_INLINED {
      return hn::MulAdd(at(row), scale, splat(to_whole + dither[place]));
    });
  }
  return true;
}

inline bool round_weights_along(const Tile& given, const float* lengths, Integers to) {
  const Tile from = given;
  float inverses[longest_integer_sum];
  const auto at = [&](Index row, Index column) SDPA_INLINED {
    return hn::Mul(load(from.scores.row(row) + column), load(lengths + column));
  };
  if (!measure_rows(from, weight_range, at, to.units, inverses)) return false;
  for (Index row = 0; row < from.keys; row += lanes<float>)
    store(hn::Mul(load(to.units + row), splat(1 / weight_length)), to.units + row);
  // The conversion rounds to nearest, which is half a unit above rounding down.
  const Floats offsets = hn::MulSub(load(dither), splat(1.0F / (1 << dither_bits)), splat(0.5F));
  for (Index row = 0; row < from.keys; ++row) {
    const Floats scale = splat(inverses[row] * weight_length);
    const auto whole = [&](Index column) SDPA_INLINED {
      return hn::NearestInt(hn::MulAdd(at(row, column), scale, offsets));
    };
    for (Index column = 0; column < from.columns; column += 2 * lanes<float>) {
      const auto second = column + lanes<float> < from.columns ? whole(column + lanes<float>) : splat(0);
      store(hn::BitCast(Tag<float>(), hn::OrderedDemote2To(Tag<std::int16_t>(), whole(column), second)),
            to.words.row(row) + column / 2);
    }
  }
  return true;
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
