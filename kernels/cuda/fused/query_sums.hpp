// The float32 sums of dQ that blocks add to, in a backward pass of five products.
//
// They are stored as (strip, row, column in the strip). Any run of a strip's rows is then contiguous, so one
// bulk reduction adds it, and a warp's accumulators fill it in the order of its lanes.
#pragma once

#include "kernels/cuda/fused/arguments.hpp"

namespace sdpa::kernels::cuda {

/// One memory sector.
inline constexpr int strip_columns = 8;
/// What a warp of `flash:atomic` adds at once. The sums are padded to a multiple of it.
inline constexpr int added_columns = 32;

SDPA_HOST_DEVICE inline std::int64_t strip_stride(const Shape& shape) {
  return shape.heads * shape.total_queries * strip_columns;
}

/// `column` starts a strip.
SDPA_HOST_DEVICE inline float* query_sums_at(const FusedArguments& arguments, std::int64_t row, int column) {
  return arguments.query_sums + column / strip_columns * strip_stride(arguments.params.forward.shape) +
         row * strip_columns;
}

}  // namespace sdpa::kernels::cuda
