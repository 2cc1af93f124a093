// The products of decoding from a quantised cache in 16-bit integers, whose instructions use vector units
// that floating-point multiply-adds leave idle.
#pragma once

#include "kernels/cpu/loops.hpp"

namespace sdpa::kernels::cpu {

/// As StreamLoops, for rows of whole blocks of `block_elements`. Any of them may be null.
struct ShortStreams {
  /// Rounds one query to 16 bits of its greatest feature, and returns the length of what that changed.
  float (*pack_query)(const RowList& from, Matrix<float> to) = nullptr;
  /// Returns a bound on the magnitude of the keys' elements. Times that length, it is about the most by which
  /// a product is off.
  float (*score)(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores) = nullptr;
  void (*accumulate)(Matrix<float> weights, Index rows, const RowList& values, Matrix<float> sums) = nullptr;
};

/// Those that suit this call and this tensor on the current instruction set.
ShortStreams short_streams_for(const Shape& shape, Element stored, Index width);

}  // namespace sdpa::kernels::cpu
