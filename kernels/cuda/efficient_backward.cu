// The backward kernels of `efficient`: fused/backward.cuh, taking heads of any size 128 columns at a time.
#include "kernels/cuda/fused/backward.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    efficient_backward_queries(const FusedArguments arguments, Origin origin) {
  differentiate_queries<Tiles>(arguments, origin);
}

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    efficient_backward_keys(const FusedArguments arguments, Origin origin) {
  differentiate_keys<Tiles>(arguments, origin);
}

__global__ void efficient_backward_clear_pages(const BackwardParams params, Origin origin) {
  clear_pages<float>(params, origin);
}

namespace {

template <class T>
BackwardKernels kernels_with() {
  using Tiles = Tiling<T, Level::any, 128, 4, 16, 32, 2>;
  return {describe_backward<Tiles>(efficient_backward_queries<Tiles>),
          describe_backward<Tiles>(efficient_backward_keys<Tiles>), efficient_backward_clear_pages};
}

}  // namespace

BackwardKernels efficient_backward_kernels(const Shape& shape) {
  if (shape.element == Element::float32) return kernels_with<float>();
  return shape.element == Element::float16 ? kernels_with<Float16>() : kernels_with<BFloat16>();
}

}  // namespace sdpa::kernels::cuda
