// The backward kernels of `efficient`: fused/backward.cuh, taking heads of any size up to 128 columns at a
// time.
#include "kernels/cuda/fused/backward.cuh"
#include "kernels/cuda/named_keys.cuh"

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

__global__ void efficient_backward_mark_keys(const KeyMarking marking, Origin origin) {
  mark_named_keys(marking, origin);
}

namespace {

template <class T, int Width>
BackwardKernels kernels_with() {
  using Tiles = Tiling<T, Level::any, Width, 4, 16, 32, 2>;
  return {describe_backward<Tiles>(efficient_backward_queries<Tiles>),
          describe_backward<Tiles>(efficient_backward_keys<Tiles>), efficient_backward_clear_pages,
          efficient_backward_mark_keys};
}

template <class T>
BackwardKernels choose_width(const Shape& shape) {
  return widest_head(shape) <= 64 ? kernels_with<T, 64>() : kernels_with<T, 128>();
}

}  // namespace

BackwardKernels efficient_backward_kernels(const Shape& shape) {
  if (shape.element == Element::float32) return choose_width<float>(shape);
  return shape.element == Element::float16 ? choose_width<Float16>(shape) : choose_width<BFloat16>(shape);
}

}  // namespace sdpa::kernels::cuda
