#include "grid_probe.hpp"

namespace sdpa::test {

struct Counts {
  int* data;
  std::int64_t heads;
};

__global__ void count_block(Counts counts, kernels::cuda::Origin origin) {
  ++counts.data[origin.entry() * counts.heads + origin.head()];
}

void count_blocks(const kernels::cuda::Grid& grid, int* counts, void* stream) {
  kernels::cuda::launch(count_block, grid, {1}, stream, Counts{counts, grid.heads});
}

}  // namespace sdpa::test
