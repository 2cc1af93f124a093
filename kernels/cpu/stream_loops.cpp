// Compiles the products of decoding for each instruction set and each type of cache.
#include "kernels/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/stream_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/packing-inl.h"
#include "kernels/cpu/simd/streams-inl.h"
// Each builds on those above.
#include "kernels/cpu/simd/fixed-point-inl.h"
// For AVX-512.
#include "kernels/cpu/simd/byte-streams-inl.h"

namespace sdpa::kernels::cpu::HWY_NAMESPACE {

extern const StreamTable streams{.singles = {stream_table<float>,
                                             stream_table<hwy::float16_t>,
                                             stream_table<hwy::bfloat16_t>,
                                             {},
                                             stream_table<E4M3>,
                                             stream_table<E5M2>,
                                             stream_table<std::int8_t>,
                                             stream_table<Q8Block>,
                                             stream_table<Q4Block>,
                                             stream_table<MxBlock>,
                                             stream_table<NvBlock>},
                                 .pairs = stream_table<std::uint16_t, Pairs>,
                                 .q8_bytes = byte_stream_table<Q8Block>,
                                 .q4_bytes = byte_stream_table<Q4Block>};

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
