// The backward kernels of `flash`: fused/backward.cuh, for heads that fit in one tile.
#include <algorithm>

#include "kernels/cuda/fused/backward.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    flash_backward_queries(const FusedArguments arguments, Origin origin) {
  differentiate_queries<Tiles>(arguments, origin);
}

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    flash_backward_keys(const FusedArguments arguments, Origin origin) {
  differentiate_keys<Tiles>(arguments, origin);
}

__global__ void flash_backward_clear_pages(const BackwardParams params, Origin origin) {
  clear_pages<float>(params, origin);
}

namespace {

template <class T, int Width>
BackwardKernels kernels_with() {
  using Queries = Tiling<T, Level::options, Width, 4, 16, Width <= 128 ? 64 : 32, Width == 64 ? 3 : 2>;
  // 128 columns each of dK and dV take 128 registers, so a wider head is written in two slices.
  using Keys = Tiling<T, Level::options, Width, 4, 16, Width == 64 ? 64 : 32, 2, std::min(Width, 128)>;
  return {describe_backward<Queries>(flash_backward_queries<Queries>),
          describe_backward<Keys>(flash_backward_keys<Keys>), flash_backward_clear_pages};
}

template <class T>
BackwardKernels choose_width(const Shape& shape) {
  const std::int64_t width = std::max(shape.head_dim, shape.value_dim);
  if (width <= 64) return kernels_with<T, 64>();
  return width <= 128 ? kernels_with<T, 128>() : kernels_with<T, 256>();
}

}  // namespace

BackwardKernels flash_backward_kernels(const Shape& shape) {
  return shape.element == Element::float16 ? choose_width<Float16>(shape) : choose_width<BFloat16>(shape);
}

}  // namespace sdpa::kernels::cuda
