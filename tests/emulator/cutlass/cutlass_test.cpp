// A wrong layout that the emulator and our kernels shared would pass every attention test. It fails these.
#include <catch2/catch_test_macros.hpp>
#include <cute/tensor.hpp>
#include <random>

// These need the above.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "emulator/cutlass/gemm.hpp"
#include "emulator/emulator.hpp"
#include "emulator/instructions/fragments.hpp"

using namespace sdpa::emulator;

namespace {

/// CuTe maps (lane, element) to an index in a column-major m by k, n by k or m by n matrix.
template <class Instruction>
void check_product_layouts(int packed) {
  using Traits = cute::MMA_Traits<Instruction>;
  const typename Traits::ALayout a;
  const typename Traits::BLayout b;
  const typename Traits::CLayout c;
  for (int lane = 0; lane < 32; ++lane) {
    for (int element = 0; element < cute::size<1>(a); ++element) {
      const Position at = position_in_a(lane, element, packed);
      CHECK(a(lane, element) == at.row + 16 * at.column);
    }
    for (int element = 0; element < cute::size<1>(b); ++element) {
      const Position at = position_in_b(lane, element, packed);
      CHECK(b(lane, element) == at.column + 8 * at.row);
    }
    for (int element = 0; element < cute::size<1>(c); ++element) {
      const Position at = position_in_c(lane, element);
      CHECK(c(lane, element) == at.row + 16 * at.column);
    }
  }
}

/// CuTe maps (lane, bit) to a bit's index, for the row that a lane points to and for the registers it gets.
template <class Instruction>
void check_load_layout(bool transposed) {
  using Traits = cute::Copy_Traits<Instruction>;
  const typename Traits::SrcLayout source;
  const typename Traits::DstLayout target;
  for (int lane = 0; lane < 32; ++lane) {
    for (int element = 0; element < cute::size<1>(target) / 16; ++element) {
      const Position at = position_in_tile(lane, element % 2, transposed);
      CHECK(target(lane, 16 * element) == source(element / 2 * 8 + at.row, 16 * at.column));
    }
  }
}

}  // namespace

TEST_CASE("the fragments of mma are laid out as CuTe says") {
  check_product_layouts<cute::SM80_16x8x16_F32F16F16F32_TN>(2);
  check_product_layouts<cute::SM80_16x8x16_F32BF16BF16F32_TN>(2);
  check_product_layouts<cute::SM80_16x8x8_F32F16F16F32_TN>(2);
  check_product_layouts<cute::SM80_16x8x8_F32TF32TF32F32_TN>(1);
}

TEST_CASE("the fragments of ldmatrix are laid out as CuTe says") {
  check_load_layout<cute::SM75_U32x1_LDSM_N>(false);
  check_load_layout<cute::SM75_U32x2_LDSM_N>(false);
  check_load_layout<cute::SM75_U32x4_LDSM_N>(false);
  check_load_layout<cute::SM75_U16x2_LDSM_T>(true);
  check_load_layout<cute::SM75_U16x4_LDSM_T>(true);
  check_load_layout<cute::SM75_U16x8_LDSM_T>(true);
}

TEST_CASE("CUTLASS's tensor-core GEMM gives the exact product") {
  // Small integers, so that any order of summing is exact. No size is a multiple of its tile.
  constexpr int m = 100, n = 72, k = 200;
  std::mt19937 random(1);
  std::vector<float> a(std::size_t{m} * k), b(std::size_t{k} * n), expected(std::size_t{m} * n);
  for (auto* matrix : {&a, &b}) {
    for (float& value : *matrix) value = static_cast<float>(random() % 17) - 8;
  }
  for (int cell = 0; cell < m * n; ++cell) {
    for (int i = 0; i < k; ++i) expected[cell] += a[cell / n * k + i] * b[i * n + cell % n];
  }
  allow_uninitialised_shared_reads();
  CHECK((cutlass_product(a, b, m, n, k) == expected));
  const Counters counters = take_launches().at(0);
  CHECK(counters.matrix_instructions == 1792);    // 4 blocks, 7 tiles along k, 64 products in a tile.
  CHECK(counters.main_loop_bank_conflicts == 0);  // Which its swizzle is known to achieve.
}
