#include "kernels/cuda/elements.cuh"
#include "rounding_probe.hpp"

namespace sdpa::test {

struct Rounding {
  const float* values;
  kernels::Element element;
  void* results;
};

__global__ void round_value(Rounding rounding, kernels::cuda::Origin /*origin*/) {
  kernels::cuda::store_element(rounding.element, rounding.results, blockIdx.x, rounding.values[blockIdx.x]);
}

void store_rounded(const float* values, std::int64_t count, kernels::Element element, void* results,
                   void* stream) {
  kernels::cuda::launch(round_value, {count}, {1}, stream, Rounding{values, element, results});
}

struct Widening {
  const void* bytes;
  kernels::Element from;
  uint4* results;
};

template <class T>
__global__ void widen_vectors(Widening widening, kernels::cuda::Origin /*origin*/) {
  constexpr std::size_t words_for_each = sizeof(T) == 2 ? 2 : 1;
  const auto* words = static_cast<const std::uint32_t*>(widening.bytes) + threadIdx.x * words_for_each;
  widening.results[threadIdx.x] =
      kernels::cuda::widen_vector<T>(widening.from, {words[0], sizeof(T) == 2 ? words[1] : 0});
}

void widen_256(const void* bytes, kernels::Element from, kernels::Element to, void* results, void* stream) {
  using namespace kernels::cuda;
  const Widening widening{bytes, from, static_cast<uint4*>(results)};
  if (to == kernels::Element::float32) {
    launch(widen_vectors<float>, {}, {64}, stream, widening);
  } else {
    launch(to == kernels::Element::float16 ? widen_vectors<Float16> : widen_vectors<BFloat16>, {}, {32},
           stream, widening);
  }
}

}  // namespace sdpa::test
