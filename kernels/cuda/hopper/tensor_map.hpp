// Describing a tensor to TMA.
#pragma once

#include "kernels/cuda/hopper/arguments.hpp"

namespace sdpa::kernels::cuda::hopper {

struct Dimension {
  std::int64_t extent;
  std::int64_t stride;  ///< In elements.
  int box;              ///< How much of it one copy takes.
};

/// A box's rows are those of one swizzled panel. A copy has zeros for what lies outside the extents. Throws a
/// Failure.
TensorMap map_tensor(void* data, int element_bytes, Dimension columns, Dimension heads, Dimension rows,
                     Dimension entries);

}  // namespace sdpa::kernels::cuda::hopper
