// The forward kernels of `efficient`: fused/forward.cuh, taking heads of any size 128 columns at a time.
#include "kernels/cuda/fused/forward.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    efficient_forward(const FusedArguments arguments, Origin origin) {
  attend<Tiles>(arguments, origin);
}

__global__ void efficient_combine(const FusedArguments arguments, Origin origin) {
  combine_splits(arguments, origin);
}

namespace {

template <class T>
ForwardKernels kernels_with() {
  using Tiles = Tiling<T, Level::any, 128, 4, 16, sizeof(T) == 2 ? 64 : 32, 2>;
  return {describe_forward<Tiles>(efficient_forward<Tiles>), efficient_combine};
}

}  // namespace

ForwardKernels efficient_forward_kernels(const Shape& shape, const Gpu& /*gpu*/) {
  if (shape.element == Element::float32) return kernels_with<float>();
  return shape.element == Element::float16 ? kernels_with<Float16>() : kernels_with<BFloat16>();
}

}  // namespace sdpa::kernels::cuda
