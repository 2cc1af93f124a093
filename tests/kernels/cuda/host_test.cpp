// What the host decides: grids, workspaces and refusals.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "backends/own_backends.hpp"
#include "gpu.hpp"
#include "grid_probe.hpp"
#include "kernels/cuda/fused/passes.hpp"
#include "support/text.hpp"

using namespace sdpa;
using namespace sdpa::test;
namespace cuda = kernels::cuda;

namespace {

constexpr cuda::Gpu a100{108, 164 * 1024};
constexpr cuda::Gpu h100{132, 228 * 1024};
constexpr cuda::Gpu rtx_3090{82, 100 * 1024};

kernels::Shape square(std::int64_t length, std::int64_t head_dim) {
  return {.element = kernels::Element::float16,
          .batch = 4,
          .heads = 16,
          .kv_heads = 16,
          .seq_len = length,
          .kv_len = length,
          .head_dim = head_dim,
          .value_dim = head_dim,
          .total_queries = 4 * length,
          .total_keys = 4 * length};
}

std::string refusals(Backend backend, const Problem& problem) {
  return join(implementation_of(backend).supports(problem, emulated_gpu()), " | ");
}

}  // namespace

TEST_CASE("a Divisor is exact up to the largest int") {
  for (const int value : {1, 2, 3, 5, 6, 7, 24, 127, 128, 129, 65537, (1 << 29) - 1, 1 << 29, 1 << 30}) {
    const auto divisor = cuda::Divisor::of(value);
    const int last_multiple = INT32_MAX / value * value;
    for (const int dividend :
         {0, 1, value - 1, value, value + 1, last_multiple - 1, last_multiple, INT32_MAX}) {
      CHECK(divisor.quotient(dividend) == dividend / value);
      CHECK(divisor.remainder(dividend) == dividend % value);
    }
  }
}

TEST_CASE("a grid past CUDA's limits runs each block once") {
  for (const cuda::Grid grid : {cuda::Grid{1, 65537, 1}, cuda::Grid{1, 1, 65537}}) {
    std::vector<int> counts(65537);
    const std::int64_t bytes = std::ssize(counts) * 4;
    const Buffer buffer = emulated_gpu().allocate(bytes);
    emulated_gpu().fill(buffer.get(), 0, bytes);
    count_blocks(grid, static_cast<int*>(buffer.get()), emulated_gpu().stream());
    emulated_gpu().download(counts.data(), buffer.get(), bytes);
    CHECK(std::ranges::count(counts, 1) == std::ssize(counts));
  }
}

TEST_CASE("the fused kernels' workspace is linear in length, and math's saturates") {
  for (const cuda::Kernel& kernel : {cuda::flash(), cuda::efficient()}) {
    CHECK(kernel.forward_workspace(square(1 << 20, 128), a100) == 0);
    CHECK(kernel.backward_workspace(square(1 << 20, 128)) == std::int64_t{16} * 4 * 16 << 20);
  }
  CHECK(cuda::math().forward_workspace(square(1024, 64), a100) ==
        std::int64_t{4} * 16 * 1024 * (1024 + 4 * 64) * 4);
  CHECK(cuda::math().forward_workspace(square(cuda::max_extent, 64), a100) == INT64_MAX);
  CHECK(cuda::math().backward_workspace(square(cuda::max_extent, 64)) == INT64_MAX);
}

TEST_CASE("flash takes smaller tiles where two of the large ones do not fit in shared memory") {
  CHECK(cuda::flash_forward_kernels(square(4096, 128), a100).attend.owned == 128);
  CHECK(cuda::flash_forward_kernels(square(4096, 128), rtx_3090).attend.owned == 64);
  CHECK(cuda::flash_forward_kernels(square(4096, 64), rtx_3090).attend.owned == 128);
  CHECK(cuda::flash_forward_kernels(square(4096, 256), h100).attend.streamed == 64);
  CHECK(cuda::flash_forward_kernels(square(4096, 256), a100).attend.streamed == 32);
}

TEST_CASE("refusals on CUDA give every reason, with the values accepted") {
  const Problem odd{.head_dim = 63, .value_dim = 64, .dtype = DType::float32, .aligned = false};
  CHECK(refusals(Backend::flash, odd) ==
        "dtype is float32; accepted on CUDA: float16, bfloat16 | head_dim is 63; accepted on CUDA: multiples "
        "of 8 | "
        "a tensor's address or stride is not aligned; accepted on CUDA: multiples of 16 bytes");
  CHECK(refusals(Backend::efficient, odd).empty());
  CHECK(refusals(Backend::math, odd).empty());
  CHECK(refusals(Backend::efficient, {.heads = 4, .seq_len = 1 << 28}) ==
        "seq_len is 268435456; accepted on CUDA: up to 134217728");
}

TEST_CASE("refusals of caches and wide heads on CUDA") {
  Problem problem{.head_dim = 576, .value_dim = 64, .dtype = DType::float16};
  CHECK(refusals(Backend::flash, problem).empty());
  problem.kv_dtype = DType::bfloat16;
  CHECK(refusals(Backend::flash, problem) ==
        "kv_dtype is bfloat16; accepted on CUDA: that of q, float8_e4m3, float8_e5m2, int8");
  problem.kv_dtype = DType::q8_0;
  for (const Backend backend : {Backend::efficient, Backend::math}) {
    CHECK(refusals(backend, problem) ==
          "kv_dtype is q8_0; accepted on CUDA: that of q, float16, bfloat16, float8_e4m3, float8_e5m2, int8, "
          "nvfp4");
  }
  problem.kv_dtype.reset();
  problem.pass = Pass::backward;
  CHECK(refusals(Backend::flash, problem) ==
        "head_dim is 576; accepted on CUDA with a backward pass: up to 256");
}

TEST_CASE("flash:hopper needs sm_90") {
  CHECK(join(find_own_backend("flash:hopper")->supports({.dtype = DType::float16}, emulated_gpu()), "") ==
        "the GPU is sm_80; accepted: sm_90 (Hopper)");
}

TEST_CASE("flash:hopper says what it does not take", "[.sm_90]") {
  const auto reasons = [](const std::string& name, const Problem& problem) {
    return join(find_own_backend(name)->supports(problem, emulated_gpu()), " | ");
  };
  CHECK(reasons("flash:hopper",
                {.head_dim = 24, .value_dim = 272, .dtype = DType::float8_e4m3, .softcap = 30}) ==
        "softcap is 30; it does not know softcap | head_dim is 24; accepted in FP8: multiples of 16 | "
        "value_dim is 272; accepted: up to 256");
  // scripts/gpu-check learns the table from this.
  CHECK(reasons("flash:hopper[tiles=0x0x0]", {.head_dim = 256, .value_dim = 8, .dtype = DType::float16}) ==
        "tiles is 0x0x0; accepted for this dtype and head size: 128x80x2, 128x64x2");
  CHECK(find_own_backend("flash:hopper[tiles=128x128]") == nullptr);
  CHECK(reasons("flash:atomic",
                {.head_dim = 136, .value_dim = 128, .dtype = DType::float16, .pass = Pass::backward}) ==
        "head_dim is 136; accepted on CUDA with a backward pass: up to 128");
}

TEST_CASE("only math accepts sm_75", "[.sm_75]") {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Problem problem{.head_dim = 8, .value_dim = 8, .dtype = dtype};
    for (const Backend backend : {Backend::flash, Backend::efficient}) {
      CHECK(refusals(backend, problem) == "the GPU is sm_75; accepted: sm_80 (Ampere) or later");
    }
    CHECK(refusals(Backend::math, problem).empty());
  }
}

TEST_CASE("only math needs cuBLAS", "[.no_cublas]") {
  CHECK(refusals(Backend::math, {}).starts_with("cuBLAS could not be loaded (libcublas.so."));
  CHECK(refusals(Backend::efficient, {}).empty());
}
