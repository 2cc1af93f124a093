// The inner loops: everything that depends on the instruction set, as one table of functions. The algorithms
// are plain C++ over this table, so they are compiled once. simd/ holds the loops themselves.
//
// Buffers are the kernels' own, with rows padded to whole vectors. Only a RowList points at the caller's
// data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/common/dropout.hpp"
#include "kernels/common/visibility.hpp"

namespace sdpa::kernels::cpu {

using Index = std::int64_t;

inline constexpr Index cache_line = 64;

/// Of ggml's types, and of nvfp4.
inline constexpr Index block_elements = 32;
inline constexpr Index nvfp4_elements = 16;

/// Of a type in blocks, `count` is whole blocks.
constexpr Index bytes_of(Element element, Index count) {
  switch (element) {
    case Element::float64:
      return count * 8;
    case Element::float32:
      return count * 4;
    case Element::float16:
    case Element::bfloat16:
      return count * 2;
    case Element::q8_0:
      return count / block_elements * (2 + block_elements);
    case Element::q4_0:
      return count / block_elements * (2 + block_elements / 2);
    case Element::mxfp4:
      return count / block_elements * (1 + block_elements / 2);
    case Element::nvfp4:
      return count / nvfp4_elements * (1 + nvfp4_elements / 2);
    default:
      return count;
  }
}

/// What a tensor's elements, as the loops load them, must be multiplied by. The loops read the bits of
/// float8_e4m3 as a float16, whose exponent has a bias greater by 8.
inline double unit_of(const Rows& tensor) {
  return (tensor.scale != nullptr ? *tensor.scale : 1.0) * (tensor.element == Element::float8_e4m3 ? 256 : 1);
}

/// Every float16, by its bits. Looking up a block's scale leaves the vector units to its values. loops()
/// fills it.
extern float float16_values[1 << 16];

template <class T>
struct Matrix {
  T* data = nullptr;
  Index stride = 0;

  T* row(Index index) const { return data + index * stride; }
  Matrix from(Index first_row, Index first_column = 0) const {
    return {row(first_row) + first_column, stride};
  }
};

/// Rows of a caller's tensor, by address, which covers strides, head groups and pages alike.
struct RowList {
  void* const* rows = nullptr;
  Index count = 0;
  Index width = 0;
  Element element = Element::float32;

  RowList part(Index first, Index length) const { return {rows + first, length, width, element}; }
  Index row_bytes() const { return bytes_of(element, width); }
};

/// Rows that will soon be needed. A product fetches a few into the cache with each register tile, so that
/// waiting for memory overlaps with arithmetic.
struct Lookahead {
  void* const* next = nullptr;
  void* const* end = nullptr;
  Index row_bytes = 0;
  Index rows_per_burst = 0;
  int halvings = 0;  ///< A tile has two to this power bursts, evenly spaced.

  /// Spreads the rows over products that come to `tiles` register tiles. A core has only so many reads in
  /// flight, and a longer burst would stall it.
  void spread_over(Index tiles) {
    constexpr Index longest_burst = 8 * cache_line;
    tiles = std::max<Index>(tiles, 1);
    rows_per_burst = (end - next + tiles - 1) / tiles;
    for (halvings = 0; halvings < 4 && rows_per_burst > 1 && rows_per_burst * row_bytes > longest_burst;
         ++halvings)
      rows_per_burst = (rows_per_burst + 1) / 2;
  }
};

/// c[row][column] = sum over step of a[row * a_row_stride + step * a_step_stride] * b[step][column]
template <class T>
struct Product {
  const T* a = nullptr;
  Index a_row_stride = 0;
  Index a_step_stride = 0;
  Matrix<T> b, c;
  Index rows = 0;
  Index columns = 0;  ///< Whole vectors.
  Index steps = 0;
  bool accumulate = false;            ///< Adds to c.
  const T* column_factors = nullptr;  ///< If given, what is in c is first multiplied by these.
  Lookahead* lookahead = nullptr;
  /// In fixed point, what each sum is multiplied by.
  const T* row_units = nullptr;
  const T* column_units = nullptr;
};

/// score = softcap(scale * product), and a weight is 2 ^ (exponent_factor * (score - maximum)).
template <class T>
struct ScoreRule {
  T scale = 1;
  T softcap = 0;
  T exponent_factor = 1;
};

/// What one query adds to its scores. Positions count from the first score.
template <class T>
struct RowBias {
  Range visible;
  T slope = 0;
  T centre = 0;
  const T* mask = nullptr;
};

/// `sum` is of the weights relative to `maximum`.
template <class T>
struct Softmax {
  T maximum;
  T sum;
};

/// score gradient = weight * (keep_factor * weight gradient - delta) * the softcap's derivative
template <class T>
struct GradientRule {
  T exponent_factor = 1;
  T keep_factor = 1;
};

/// What the backward pass knows of a query.
template <class T>
struct RowTotals {
  T maximum = 0;
  T inverse_sum = 0;
  T delta = 0;
};

/// Loops over rows, with keys or features across the lanes. A `count` is whole vectors.
template <class T>
struct RowLoops {
  Index lanes;
  void (*multiply)(const Product<T>& product);
  /// Converts rows, and pads each with zeros to whole vectors.
  void (*widen)(const RowList& from, Matrix<T> to);
  /// Writes each row times its factor, rounded to nearest even. With a step of zero, one factor serves all.
  void (*narrow)(Matrix<T> from, const T* factors, Index factor_step, const RowList& to);
  /// `rows` is whole vectors. Columns are rounded up to a multiple of four, or of the lanes if those are
  /// fewer.
  void (*transpose)(Matrix<T> from, Index rows, Index columns, Matrix<T> to);
  void (*scale)(T* values, T factor, Index count);
  /// to = to * to_factor + from * from_factor
  void (*blend)(T* to, T to_factor, const T* from, T from_factor, Index count);
  /// Makes zero of a true entry and minus infinity of a false one. `width` is any number.
  void (*expand_mask)(const std::uint8_t* from, Index width, T* to);
  /// Products to scores. `derivatives`, if given, gets the softcap's.
  void (*score)(T* scores, Index count, const ScoreRule<T>& rule, const RowBias<T>& bias, T* derivatives);
  /// Scores to weights, relative to their maximum or `least_maximum`, whichever is greater.
  Softmax<T> (*exponentiate)(T* scores, Index count, T exponent_factor, T least_maximum);
  void (*drop)(T* weights, Index count, DropoutRow row, Index first_key, std::uint32_t threshold);
  /// The gradients of a whole row of normalised weights to those of its scores.
  void (*differentiate_weights)(const T* weights, T* gradients, const T* derivatives, Index count,
                                T keep_factor);
  /// Scores to normalised weights, and the weights' gradients to the scores'.
  void (*differentiate)(T* scores, T* gradients, const T* derivatives, Index count,
                        const GradientRule<T>& rule, const RowTotals<T>& totals);
};

/// Scores with one row for each key and the queries across the lanes.
struct Tile {
  Matrix<float> scores;
  Index keys = 0;
  Index columns = 0;  ///< Whole vectors.
};

/// Loops over a tile. Every array has one entry for each column, and positions count from the first key.
struct TileLoops {
  /// `slopes` and `centres` are null without ALiBi. `derivatives` has the scores' stride, or is null.
  void (*score)(const Tile& tile, const ScoreRule<float>& rule, const float* slopes, const float* centres,
                float* derivatives);
  /// Of the rows `keys`, hides those outside each column's begin and end.
  void (*hide)(const Tile& tile, Range keys, const std::int32_t* begins, const std::int32_t* ends);
  /// Scales and masks a tile of one vector's width. `entries` has a row for each query, of floats or
  /// booleans.
  void (*mask)(const Tile& tile, float scale, const RowList& entries);
  /// One step of the online softmax. `corrections` gets the factors for what was summed before.
  void (*exponentiate)(const Tile& tile, float exponent_factor, float* maxima, float* sums,
                       float* corrections);
  /// The same, followed by Operands::round_across.
  void (*exponentiate_to_pairs)(const Tile& tile, float exponent_factor, float* maxima, float* sums,
                                float* corrections);
  void (*drop)(const Tile& tile, const std::uint32_t* lows, const std::uint32_t* highs, Index first_key,
               std::uint32_t threshold);
  /// As RowLoops::differentiate. `gradients` and `derivatives` have the scores' stride.
  void (*differentiate)(const Tile& tile, float* gradients, const float* derivatives,
                        const GradientRule<float>& rule, const float* maxima, const float* inverse_sums,
                        const float* deltas);
};

/// A format for a product's operands. Each 32-bit word is one float, or two bfloat16 that one instruction
/// multiplies and adds; the two are neighbours in the direction of the sum.
struct Operands {
  Index per_word;
  void (*multiply)(const Product<float>& product);
  /// For a sum along each row, and for a sum over the rows. Both pad with zeros. Pairs are rounded
  /// from any other type.
  void (*pack_along)(const RowList& from, Matrix<float> to);
  void (*pack_across)(const RowList& from, Matrix<float> to);
  /// The same two for a tile of floats. Null where words are floats. `round_across` works in place.
  void (*round_along)(const Tile& tile, Matrix<float> to);
  void (*round_across)(const Tile& tile);
};

/// Products of a few rows with keys and values that are read in place, once. Weights are words
/// of the same Operands. The float matrices have their rows padded to a multiple of `stream_rows`. Each list
/// is followed by `stream_overrun` more addresses, of whatever is read next: these are fetched, never read.
struct StreamLoops {
  /// As `score` needs them, which may be with the features in another order.
  void (*pack_queries)(const RowList& from, Matrix<float> to);
  void (*score)(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores);
  void (*accumulate)(Matrix<float> weights, Index rows, const RowList& values, Matrix<float> sums);
};
inline constexpr Index stream_rows = 4;
inline constexpr Index stream_reach = 32;  ///< How many rows ahead the fetching is, at most.
/// Keys whose weights share a unit in a product of bytes, which also fetches so far ahead.
inline constexpr Index byte_stretch = 64;
inline constexpr Index stream_overrun = byte_stretch;

struct StreamTable {
  StreamLoops singles[11];  ///< In the order of Element; float64 has none.
  StreamLoops pairs;
  StreamLoops q8_bytes, q4_bytes;  ///< Null without a dot product of bytes.
};

struct AddressLoops {
  /// to[row] = start + row * step
  void (*enumerate)(std::byte* start, Index step, Index count, void** to);
  /// Copies addresses, moved on by `bytes`. The first `dealt_streams` runs, of up to `share` each, take
  /// turns.
  void (*deal)(void* const* from, Index count, Index share, Index bytes, void** to);
};
inline constexpr Index dealt_streams = 4;

/// Loops that do nothing but use one resource.
struct LimitLoops {
  /// Each returns the floating-point operations that it did.
  double (*multiply_floats)(Index rounds);
  double (*multiply_doubles)(Index rounds);
  double (*multiply_pairs)(Index rounds);
  /// Reads `streams` equal parts side by side. Each part is a multiple of 256 bytes.
  void (*read)(const void* data, Index bytes, Index streams);
};

struct IntegerLoops;

struct Loops {
  Index panel;  ///< Floats across one register tile of a product.
  bool native_pairs;
  RowLoops<float> floats;
  RowLoops<double> doubles;
  TileLoops tiles;
  Operands singles, pairs;
  const IntegerLoops* integers;  ///< Its loops are null where they would not be faster.
  const StreamTable* streams;
  AddressLoops addresses;
  LimitLoops limits;
};

/// Rows of one register tile of a product.
inline constexpr Index product_rows = 6;
/// No instruction set has a wider panel.
inline constexpr Index widest_panel = 64;

/// Those of the current instruction set.
const Loops& loops();

template <class T>
const RowLoops<T>& row_loops() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return loops().floats;
  } else {
    return loops().doubles;
  }
}

/// Pairs for bfloat16 where the processor has a fast dot product, else single floats.
const Operands& operands_for(Element element);
/// A float16 cache would lose bits in pairs.
inline const Operands& operands_for(const Shape& shape) {
  const bool has_float16 = shape.cache_element == Element::float16 || shape.value_element == Element::float16;
  return operands_for(has_float16 ? Element::float16 : shape.element);
}
/// Pairs are for bfloat16 rows alone.
const StreamLoops& streams_for(Element element, const Operands& operands);

/// Products in fixed point, if they suit this call and this tensor, and the processor has them. They take any
/// weights as floats.
const StreamLoops* byte_streams_for(const Shape& shape, Element stored, Index rows);

/// Uses pairs for bfloat16 even where the dot product has to be emulated, so that any machine can test them.
void force_bfloat16_pairs(bool forced);

}  // namespace sdpa::kernels::cpu
