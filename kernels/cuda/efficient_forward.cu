// The forward kernels of `efficient`: fused/forward.cuh, taking heads of any size up to 128 columns at a
// time.
#include "kernels/cuda/fused/forward.cuh"
#include "kernels/cuda/rotation.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, Tiles::resident)
    efficient_forward(const FusedArguments arguments, Origin origin) {
  attend<Tiles>(arguments, origin);
}

__global__ void efficient_combine(const FusedArguments arguments, Origin origin) {
  combine_splits(arguments, origin);
}

__global__ void efficient_turn(const Turn turn, Origin origin) { turn_row<float>(turn, origin); }

namespace {

template <class T, int Width>
FusedKernel kernel_with() {
  using Tiles = Tiling<T, Level::any, Width, 4, 16, sizeof(T) == 2 ? 64 : 32, 2>;
  return describe_forward<Tiles>(efficient_forward<Tiles>);
}

template <class T>
FusedKernel choose_width(const Shape& shape) {
  if (shape.top_k > 0 || shape.cache_element == Element::nvfp4 || shape.value_element == Element::nvfp4)
    return efficient_gathering_kernel(element_of<T>);
  return widest_head(shape) <= 64 ? kernel_with<T, 64>() : kernel_with<T, 128>();
}

FusedKernel choose_tiles(const Shape& shape) {
  // Neither half type holds the other's values.
  const auto is_other_half = [&](Element cache) {
    return (cache == Element::float16 || cache == Element::bfloat16) && cache != shape.element;
  };
  if (shape.element == Element::float32 || is_other_half(shape.cache_element) ||
      is_other_half(shape.value_element))
    return choose_width<float>(shape);
  return shape.element == Element::float16 ? choose_width<Float16>(shape) : choose_width<BFloat16>(shape);
}

}  // namespace

ForwardKernels efficient_forward_kernels(const Shape& shape, const Gpu& /*gpu*/) {
  return {choose_tiles(shape), efficient_combine, /*is_batch_invariant=*/true};
}

TurnKernels efficient_turn_kernels() { return {efficient_turn}; }

}  // namespace sdpa::kernels::cuda
