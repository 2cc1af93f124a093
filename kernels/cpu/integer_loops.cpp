// Compiles the products in fixed point for the instruction sets where they beat float32.
#include "kernels/cpu/integer_loops.hpp"

#include "kernels/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vectors-inl.h"

// AVX-512 without VNNI needs two instructions for a product, and has no more units for them than for float32.
#if HWY_ARCH_X86 && (HWY_TARGET == HWY_AVX2 || HWY_TARGET <= HWY_AVX3_DL)
#include "kernels/cpu/simd/integers-inl.h"
#include "kernels/cpu/simd/product-inl.h"
#include "kernels/cpu/simd/tiles-inl.h"

namespace sdpa::kernels::cpu::HWY_NAMESPACE {
extern const IntegerLoops integers{multiply<float, IntegerPairs>,
                                   round_features,
                                   round_rows,
                                   round_weights_across,
                                   round_weights_along,
                                   exponentiate_tile<Singles, Pairs>,
                                   saturate_integers};
}
#else
namespace sdpa::kernels::cpu::HWY_NAMESPACE {
extern const IntegerLoops integers{};
}
#endif
