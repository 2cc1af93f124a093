#include "emulator/emulator.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <numeric>

#include "emulator/checks/instructions.hpp"
#include "emulator/checks/planted.hpp"
#include "emulator/device_array.hpp"

using namespace sdpa::emulator;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

namespace {

cudaError_t launch(planted::Kernel kernel, int* data, bool faulty, dim3 grid = 1, dim3 block = 64,
                   std::size_t shared_bytes = 0) {
  void* arguments[] = {static_cast<void*>(&data), &faulty};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, arguments, shared_bytes,
                          nullptr);
}

/// 128 integers: 0 to 63, and then 64 that were never written.
DeviceArray<int> half_written() {
  reset();
  std::vector<int> values(64);
  std::iota(values.begin(), values.end(), 0);
  DeviceArray<int> data(128);
  REQUIRE(cudaMemcpy(data.data(), values.data(), 64 * sizeof(int), cudaMemcpyHostToDevice) == cudaSuccess);
  return data;
}

std::string outcome() {
  const std::string report = cudaGetErrorString(cudaDeviceSynchronize());
  if (report != "no error") reset();
  return report;
}

std::string report_of(planted::Kernel kernel, bool faulty, unsigned blocks = 1) {
  const auto data = half_written();
  launch(kernel, data.data(), faulty, blocks);
  return outcome();
}

Counters counters_of(planted::Kernel kernel, bool faulty) {
  REQUIRE(report_of(kernel, faulty) == "no error");
  return take_launches().at(0);
}

}  // namespace

TEST_CASE("each planted mistake is reported, and the same kernel without it is not") {
  for (const planted::Mistake& mistake : planted::mistakes()) {
    INFO(mistake.name);
    CHECK(report_of(mistake.kernel, false, mistake.blocks) == "no error");
    CHECK_THAT(report_of(mistake.kernel, true, mistake.blocks), StartsWith(mistake.report));
  }
}

TEST_CASE("a report names the thread, the instruction and the kernel") {
  CHECK_THAT(
      report_of(planted::mistakes()[0].kernel, true),
      ContainsSubstring("thread 63 of block (0, 0, 0) at `st.global") && ContainsSubstring("past_the_end"));
}

TEST_CASE("an unknown instruction or modifier is refused") {
  const auto kernels = planted::unknown_instructions();
  CHECK_THAT(report_of(kernels[0], false), StartsWith("unknown instruction") && ContainsSubstring("dp4a"));
  CHECK_THAT(report_of(kernels[1], false), StartsWith("unknown instruction") && ContainsSubstring("add.sat"));
}

TEST_CASE("freed memory and host memory are out of bounds, and a fault lasts") {
  int* const freed = half_written().data();
  launch(planted::copy(), freed, false);
  CHECK(cudaGetLastError() == cudaErrorLaunchFailure);
  CHECK(cudaMemset(nullptr, 0, 0) == cudaErrorLaunchFailure);
  CHECK_THAT(outcome(), ContainsSubstring("freed allocation"));
  std::vector<int> host(128);
  launch(planted::copy(), host.data(), false);
  CHECK_THAT(outcome(), ContainsSubstring("not in device memory"));
}

TEST_CASE("a launch that a GPU would refuse is refused") {
  const auto data = half_written();
  const planted::Kernel copy = planted::copy();
  CHECK(launch(copy, data.data(), false, 0) == cudaErrorInvalidConfiguration);
  CHECK(launch(copy, data.data(), false, {1, 65536}) == cudaErrorInvalidConfiguration);
  CHECK(launch(copy, data.data(), false, {1, 1, 65536}) == cudaErrorInvalidConfiguration);
  CHECK(launch(copy, data.data(), false, 1, 65) == cudaErrorInvalidConfiguration);
  CHECK(launch(copy, data.data(), false, 1, 64, 49152) == cudaSuccess);
  CHECK(launch(copy, data.data(), false, 1, 64, 49153) == cudaErrorInvalidValue);
  const auto opt_in = [&](int bytes) {
    return cudaFuncSetAttribute(reinterpret_cast<const void*>(copy),
                                cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  CHECK(opt_in(166913) == cudaErrorInvalidValue);
  CHECK(opt_in(166912) == cudaSuccess);
  CHECK(launch(copy, data.data(), false, 1, 64, 166912) == cudaSuccess);
  CHECK(outcome() == "no error");
}

TEST_CASE("global traffic is counted in bytes and in sectors") {
  const Counters dense = counters_of(planted::copy(), false), sparse = counters_of(planted::copy(), true);
  CHECK(dense.global_bytes_read == 256);
  CHECK(dense.global_bytes_written == 256);
  CHECK(dense.global_sectors_read == 8);
  CHECK(sparse.global_bytes_read == 256);
  CHECK(sparse.global_sectors_read == 16);
}

TEST_CASE("bank conflicts are counted, and those in the main loop apart") {
  CHECK(counters_of(planted::columns(), false).bank_conflicts == 0);
  const Counters unpadded = counters_of(planted::columns(), true);
  CHECK(unpadded.bank_conflicts == 248);  // Two warps, four stores, 31 extra passes.
  CHECK(unpadded.main_loop_bank_conflicts == 186);
  CHECK(unpadded.matrix_instructions == 6);
  CHECK(counters_of(planted::wide_reads(), false).bank_conflicts == 0);
  CHECK(counters_of(planted::wide_reads(), true).bank_conflicts == 8);  // One for each quarter of a warp.
}

TEST_CASE("arithmetic, conversions, calls and library functions agree with the host's") {
  reset();
  for (const auto& [expression, tolerance, emulated, host] : instructions::compare_with_host()) {
    REQUIRE(host.size() == 1600);
    std::size_t n = 0;
    const auto agree = [&, relative = tolerance](double a, double b) {
      if (relative == 0 && a == b) return std::signbit(a) == std::signbit(b);
      return a == b || (std::isnan(a) && std::isnan(b)) ||
             (std::isfinite(b) && std::abs(a - b) <= relative * std::abs(b));
    };
    while (n + 1 < host.size() && agree(emulated[n], host[n])) ++n;
    CAPTURE(expression, n, emulated[n], host[n]);
    CHECK(agree(emulated[n], host[n]));
  }
}

TEST_CASE("lanes that have diverged meet again to exchange values") {
  reset();
  const auto results = instructions::exchange();
  for (int thread = 0; thread < 64; ++thread) {
    const instructions::Exchange& got = results[thread];
    CHECK(got.butterfly == (thread ^ 5));
    CHECK(got.up == (thread % 8 < 3 ? thread : thread - 3));
    CHECK(got.down == (thread % 16 > 12 ? thread : thread + 3));
    CHECK(got.indexed == thread / 4 * 4 + 2);
    CHECK(got.ballot == 0x22222222);
    CHECK(got.count == 22);
    CHECK(got.total == 63 * 64 / 2);
  }
  CHECK(results[0].steps == 0);
  CHECK(results[26].steps == 111);
}

TEST_CASE("an atomic addition flushes subnormal floats in global memory, and keeps them in shared memory") {
  reset();
  CHECK(instructions::add_atomically(1, 2) == std::vector{3.0F, 3.0F});
  CHECK(instructions::add_atomically(0x1p-126F, 0x1p-127F) == std::vector{0x1p-126F, 0x1.8p-126F});
  CHECK(instructions::add_atomically(0x1.8p-126F, -0x1p-126F) == std::vector{0.0F, 0x1p-127F});
}

TEST_CASE("the last operand of cp.async may be a predicate, which asks for zeros") {
  reset();
  CHECK(instructions::copy_unless(7, false) == 7);
  CHECK(instructions::copy_unless(7, true) == 0);
}
