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

template <class Queries, class Keys>
BackwardKernels kernels_with() {
  return {describe_backward<Queries>(flash_backward_queries<Queries>),
          describe_backward<Keys>(flash_backward_keys<Keys>), flash_backward_clear_pages};
}

// Each is the largest that the registers hold; more rows a warp mean fewer reads of shared memory.
template <class T, int Width>
BackwardKernels choose_tiles(const Shape& shape) {
  using Queries = Tiling<T, Level::options, Width, 4, 16, Width <= 128 ? 64 : 32, Width == 64 ? 3 : 2>;
  // 128 columns each of dK and dV take 128 registers, so a wider head is written in two slices.
  using Keys = Tiling<T, Level::options, Width, 4, 16, Width == 64 ? 64 : 32, 2, std::min(Width, 128)>;
  if constexpr (Width <= 128) {
    using LongQueries = Tiling<T, Level::plain, Width, 4, 32, 32, 2>;
    using LongKeys =
        std::conditional_t<Width == 64, LongQueries, Tiling<T, Level::plain, Width, 4, 16, 64, 2>>;
    if (is_plain(shape) && std::min(group_height(shape), shape.kv_len) > Queries::owned) {
      return kernels_with<LongQueries, LongKeys>();
    }
  }
  return kernels_with<Queries, Keys>();
}

template <class T>
BackwardKernels choose_width(const Shape& shape) {
  if (widest_head(shape) <= 64) return choose_tiles<T, 64>(shape);
  return widest_head(shape) <= 128 ? choose_tiles<T, 128>(shape) : choose_tiles<T, 256>(shape);
}

}  // namespace

BackwardKernels flash_backward_kernels(const Shape& shape) {
  return shape.element == Element::float16 ? choose_width<Float16>(shape) : choose_width<BFloat16>(shape);
}

}  // namespace sdpa::kernels::cuda
