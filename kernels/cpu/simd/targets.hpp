// The instruction sets that the loops are compiled for. It comes before any of Highway's headers.
#pragma once

#ifndef SDPA_UNUSED_TARGETS
#define SDPA_UNUSED_TARGETS 0
#endif
// These add nothing that the loops use, or have vectors of unknown size, which cannot be kept in arrays.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | HWY_ALL_SVE | HWY_RVV | SDPA_UNUSED_TARGETS)
#endif
