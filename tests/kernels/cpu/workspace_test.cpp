#include <catch2/catch_test_macros.hpp>
#include <limits>
#include <stdexcept>

#include "kernels/cpu/kernels.hpp"

using namespace sdpa::kernels;
using namespace sdpa::kernels::cpu;

namespace {

Shape square(std::int64_t length) {
  return {.heads = 4,
          .kv_heads = 2,
          .seq_len = length,
          .kv_len = length,
          .head_dim = 64,
          .value_dim = 64,
          .total_queries = length,
          .total_keys = length};
}

}  // namespace

TEST_CASE("the workspace of flash and efficient grows no faster than the length") {
  for (const Kernel& kernel : {flash(), efficient()}) {
    for (const int threads : {1, 2, 7, 64}) {
      for (const auto workspace : {kernel.forward_workspace, kernel.backward_workspace}) {
        INFO(threads << " threads");
        CHECK(workspace(square(204800), threads) <= 10 * workspace(square(20480), threads));
      }
    }
  }
}

TEST_CASE("math stores the whole score matrix, and says so when its size overflows") {
  CHECK(math().forward_workspace(square(2048), 2) >= std::int64_t{4} * 2048 * 2048 * 4);
  CHECK(math().forward_workspace(square(std::int64_t{1} << 40), 2) ==
        std::numeric_limits<std::int64_t>::max());
}

TEST_CASE("an unknown instruction set is refused, and the current one kept") {
  const std::string before = current_instruction_set();
  CHECK_THROWS_AS(use_instruction_set("MMX"), std::invalid_argument);
  CHECK(current_instruction_set() == before);
}

TEST_CASE("flash makes no copy of a quantised cache") {
  for (const std::int64_t queries : {1, 512}) {
    Shape shape = square(queries);
    shape.cache_element = Element::q4_0;
    const auto workspace = [&](std::int64_t keys) {
      shape.kv_len = shape.total_keys = keys;
      return flash().forward_workspace(shape, 4);
    };
    CHECK(workspace(1 << 26) == workspace(1 << 18));
  }
}
