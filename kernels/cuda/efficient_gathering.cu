// The forward kernels of `efficient` for top_k and nvfp4, which would cost its others registers.
#include "kernels/cuda/fused/forward.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    efficient_gathering(const FusedArguments arguments, Origin origin) {
  attend<Tiles>(arguments, origin);
}

namespace {

template <class T>
FusedKernel gathering_kernel_with() {
  using Tiles = Tiling<T, Level::gathering, 128, 4, 16, 32, 2>;
  return describe_forward<Tiles>(efficient_gathering<Tiles>);
}

}  // namespace

FusedKernel efficient_gathering_kernel(Element of_tiles) {
  if (of_tiles == Element::float32) return gathering_kernel_with<float>();
  return of_tiles == Element::float16 ? gathering_kernel_with<Float16>() : gathering_kernel_with<BFloat16>();
}

}  // namespace sdpa::kernels::cuda
