// kv_rotation around a kernel that takes q and gives the output in the type of its sums. Neither is then
// rounded once more.
#pragma once

#include "kernels/cuda/launch.hpp"

namespace sdpa::kernels::cuda {

/// From one tensor with a row for each query to another.
struct Turn {
  ForwardParams params;
  Rows from, to;
  int width;
  int size;       ///< Of the Hadamard matrix.
  double factor;  ///< 1 / sqrt(size)
};

/// Kernels that call turn_row. The second is needed only by a backend that takes float64.
struct TurnKernels {
  Entry<Turn> in_float32;
  Entry<Turn> in_float64 = nullptr;
};

Kernel with_rotation(const Kernel& inner, TurnKernels turns);

}  // namespace sdpa::kernels::cuda
