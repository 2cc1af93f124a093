// The wgmma instruction: a warpgroup starts to multiply 64 rows by 32 bytes of depth by N columns. Each warp
// holds 16 rows of the sum. Inline PTX must spell out every register, hence the macros.
#pragma once

#include "kernels/cuda/hopper/ptx.cuh"
#include "kernels/cuda/tile/tiles.cuh"

// The operands for 8, 16 and 64 columns of the sum.
#define SDPA_8(FROM)                                                                                     \
  "+f"(sum.values[0][(FROM) / 4]), "+f"(sum.values[0][(FROM) / 4 + 1]), "+f"(sum.values[1][(FROM) / 4]), \
      "+f"(sum.values[1][(FROM) / 4 + 1])
#define SDPA_16(FROM) SDPA_8(FROM), SDPA_8((FROM) + 8)
#define SDPA_64(FROM) SDPA_16(FROM), SDPA_16((FROM) + 16), SDPA_16((FROM) + 32), SDPA_16((FROM) + 48)

#define SDPA_SUMS_32 SDPA_16(0), SDPA_16(16)
#define SDPA_SUMS_48 SDPA_SUMS_32, SDPA_16(32)
#define SDPA_SUMS_64 SDPA_64(0)
#define SDPA_SUMS_80 SDPA_64(0), SDPA_16(64)
#define SDPA_SUMS_96 SDPA_SUMS_80, SDPA_16(80)
#define SDPA_SUMS_128 SDPA_64(0), SDPA_64(64)
#define SDPA_SUMS_176 SDPA_SUMS_128, SDPA_16(128), SDPA_16(144), SDPA_16(160)
#define SDPA_SUMS_192 SDPA_SUMS_128, SDPA_64(128)
#define SDPA_SUMS_256 SDPA_SUMS_128, SDPA_64(128), SDPA_64(192)

#define SDPA_NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define SDPA_NAMES_48 SDPA_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define SDPA_NAMES_64 SDPA_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define SDPA_NAMES_80 SDPA_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define SDPA_NAMES_96 SDPA_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define SDPA_NAMES_128 \
  SDPA_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SDPA_NAMES_176                                                               \
  SDPA_NAMES_128                                                                     \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87"
#define SDPA_NAMES_192 SDPA_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define SDPA_NAMES_256                                                                           \
  SDPA_NAMES_192                                                                                 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

// The macros paste strings, which the linter neither allows for nor compares.
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-branch-clone)
#define SDPA_WGMMA(N, TYPES, OPERANDS, ...)                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #N TYPES " {" SDPA_NAMES_##N "}, " OPERANDS ";" \
               : SDPA_SUMS_##N                                                                     \
               : __VA_ARGS__                                                                       \
               : "memory")

// FP8 has no transposed forms, and no operands to ask for them.
#define SDPA_WGMMA_OF_TYPE(N, OPERANDS, TRANSPOSES, ...)                             \
  if constexpr (std::is_same_v<T, Float16>) {                                        \
    SDPA_WGMMA(N, "k16.f32.f16.f16", OPERANDS ", 1, 1, " TRANSPOSES, __VA_ARGS__);   \
  } else if constexpr (std::is_same_v<T, BFloat16>) {                                \
    SDPA_WGMMA(N, "k16.f32.bf16.bf16", OPERANDS ", 1, 1, " TRANSPOSES, __VA_ARGS__); \
  } else {                                                                           \
    SDPA_WGMMA(N, "k32.f32.e4m3.e4m3", OPERANDS ", 1, 1", __VA_ARGS__);              \
  }

// `b` is a descriptor, and `a` either one or registers. Unless `Adds`, the sum is overwritten. I0 to I5 name
// the operands that follow the sum's.
#define SDPA_DEFINE_WGMMA(N, I0, I1, I2, I3, I4, I5)                                            \
  template <class T, bool Adds, Depth A = Depth::across, Depth B = Depth::across>               \
  SDPA_DEVICE void wgmma(RegisterTile<16, N>& sum, std::uint64_t a, std::uint64_t b) {          \
    static_assert(sizeof(T) == 2 || (A == Depth::across && B == Depth::across));                \
    SDPA_WGMMA_OF_TYPE(N, I0 ", " I1 ", " I2, I3 ", " I4, "l"(a), "l"(b), "n"(int{Adds}),       \
                       "n"(static_cast<int>(A)), "n"(static_cast<int>(B)))                      \
  }                                                                                             \
  /* Here `b` has its depth down in half precision, and across in FP8. */                       \
  template <class T, bool Adds>                                                                 \
  SDPA_DEVICE void wgmma(RegisterTile<16, N>& sum, const Matrices& a, std::uint64_t b) {        \
    SDPA_WGMMA_OF_TYPE(N, "{" I0 ", " I1 ", " I2 ", " I3 "}, " I4 ", " I5, "1", "r"(a.part[0]), \
                       "r"(a.part[1]), "r"(a.part[2]), "r"(a.part[3]), "l"(b), "n"(int{Adds}))  \
  }

namespace sdpa::kernels::cuda {
/// Which way a product sums over a tile: across each row, as over K's, or down each column, as over V's.
enum class Depth { across = 0, down = 1 };
}  // namespace sdpa::kernels::cuda

namespace sdpa::kernels::cuda::ptx {

SDPA_DEFINE_WGMMA(32, "%16", "%17", "%18", "%19", "%20", "%21")
SDPA_DEFINE_WGMMA(48, "%24", "%25", "%26", "%27", "%28", "%29")
SDPA_DEFINE_WGMMA(64, "%32", "%33", "%34", "%35", "%36", "%37")
SDPA_DEFINE_WGMMA(80, "%40", "%41", "%42", "%43", "%44", "%45")
SDPA_DEFINE_WGMMA(96, "%48", "%49", "%50", "%51", "%52", "%53")
SDPA_DEFINE_WGMMA(128, "%64", "%65", "%66", "%67", "%68", "%69")
SDPA_DEFINE_WGMMA(176, "%88", "%89", "%90", "%91", "%92", "%93")
SDPA_DEFINE_WGMMA(192, "%96", "%97", "%98", "%99", "%100", "%101")
SDPA_DEFINE_WGMMA(256, "%128", "%129", "%130", "%131", "%132", "%133")
// NOLINTEND(bugprone-macro-parentheses,bugprone-branch-clone)

}  // namespace sdpa::kernels::cuda::ptx
