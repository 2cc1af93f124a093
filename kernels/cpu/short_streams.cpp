#include "kernels/cpu/short_streams.hpp"

#include "kernels/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/short_streams.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// With 512 bits, floats are as fast as these products.
#if HWY_TARGET == HWY_AVX2
#include "kernels/cpu/simd/packing-inl.h"
#include "kernels/cpu/simd/streams-inl.h"
// Each builds on those above.
#include "kernels/cpu/simd/fixed-point-inl.h"
// For vectors of 256 bits.
#include "kernels/cpu/simd/short-streams-inl.h"
#endif

#if HWY_ONCE
namespace sdpa::kernels::cpu {

ShortStreams short_streams_for([[maybe_unused]] const Shape& shape, [[maybe_unused]] Element stored,
                               [[maybe_unused]] Index width) {
#if HWY_TARGETS & HWY_AVX2
  constexpr Index avx2_lanes = 8;
  // A float32 output would show the 16 bits.
  if (loops().floats.lanes == avx2_lanes && shape.element != Element::float32 && width % block_elements == 0)
    return N_AVX2::short_streams_of(stored);
#endif
  return {};
}

}  // namespace sdpa::kernels::cpu
#endif
