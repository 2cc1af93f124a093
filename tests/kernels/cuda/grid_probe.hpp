#pragma once

#include "kernels/cuda/launch.hpp"

namespace sdpa::test {

/// Launches a kernel whose every block adds one to its own entry of `counts`, which is (batch, heads).
void count_blocks(const kernels::cuda::Grid& grid, int* counts, void* stream);

}  // namespace sdpa::test
