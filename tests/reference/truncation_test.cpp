// The verdict on kernels that run on tensor cores. The CPU's model is the same one without truncation.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>

#include "bench.hpp"
#include "simulated_kernel.hpp"
#include "support/text.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

struct Verdicts {
  Judgement on_gpu, on_cpu;
};

Case sized(std::int64_t queries, std::int64_t keys, std::int64_t head_dim, DType dtype,
           Distribution distribution, Pass pass = Pass::forward) {
  Case item = shaped(1, queries, keys, dtype, distribution);
  item.problem.head_dim = item.problem.value_dim = head_dim;
  item.problem.pass = pass;
  return item;
}

Verdicts verdicts_on(const SimulatedKernel& kernel, Bench& bench) {
  kernel.run(bench.item.problem, bench.host);
  return {bench.judged(DeviceKind::cuda), bench.judged(DeviceKind::cpu)};
}

/// The allowance is enough, is needed, and is mostly used.
void check_allowance(const Verdicts& verdicts) {
  CAPTURE(verdicts.on_gpu.deviation->error_ratio.value(), verdicts.on_cpu.deviation->error_ratio.value());
  CHECK(join(verdicts.on_gpu.faults, "; ").empty());
  CHECK_FALSE(verdicts.on_cpu.faults.empty());
  CHECK(verdicts.on_gpu.deviation->error_ratio.value() > 0.4);
  CHECK(verdicts.on_gpu.deviation->error_ratio.value() < 1.1);
}

void skip_when_sanitized() {
  if (std::getenv("SDPA_SANITIZE") != nullptr) SKIP("too long under the sanitizers");
}

}  // namespace

TEST_CASE("float32 through three TF32 products is right on a GPU") {
  Bench bench(sized(64, GENERATE(64, 1024), 64, DType::float32, Distribution::uniform));
  check_allowance(verdicts_on({}, bench));
}

TEST_CASE("float16 with truncating sums is right on a GPU at 65,536 keys and more") {
  skip_when_sanitized();
  const std::int64_t keys = GENERATE(65536, 131072, 262144);
  Bench bench(sized(8, keys, 8, DType::float16, Distribution::uniform));
  const Verdicts verdicts = verdicts_on({}, bench);
  CAPTURE(keys, verdicts.on_gpu.deviation->error_ratio.value(),
          verdicts.on_cpu.deviation->error_ratio.value());
  CHECK(join(verdicts.on_gpu.faults, "; ").empty());
  CHECK(verdicts.on_gpu.deviation->error_ratio.value() < 1.1);
  CHECK(verdicts.on_cpu.deviation->error_ratio.value() > 2);
}

TEST_CASE("the weights may be added up on tensor cores too") {
  skip_when_sanitized();
  // With values of both signs, the sum of the weights has the larger bias.
  Bench bench(sized(4, 262144, 8, DType::float16, Distribution::uniform));
  for (int i = 0; i < 262144 * 8; ++i)
    bench.set(&Tensors::v, 0, i / 8, i % 8, bench.get(&Tensors::v, 0, i / 8, i % 8) - 0.45);
  check_allowance(verdicts_on({.sums_weights = true}, bench));
}

TEST_CASE("a sum may start from either end") {
  // After the one heavy key, every other term is cut against a full accumulator.
  const bool heavy_last = GENERATE(false, true);
  Bench bench(sized(16, 512, 8, DType::float32, Distribution::uniform));
  for (int i = 0; i < 8; ++i) bench.set(&Tensors::k, 0, heavy_last ? 511 : 0, i, 8);
  check_allowance(verdicts_on({.from_the_end = heavy_last}, bench));
}

TEST_CASE("gradients from tensor cores are right on each GPU") {
  const auto [queries, keys] = GENERATE(std::pair{8, 1024}, std::pair{1024, 8});
  const Distribution distribution =
      GENERATE(Distribution::normal, Distribution::uniform, Distribution::outliers);
  Bench bench(sized(queries, keys, 16, DType::float32, distribution, Pass::forward_backward));
  for (const SimulatedKernel& kernel :
       {SimulatedKernel{80, Split::three_cut}, {90, Split::three_rounded, true}}) {
    INFO(case_id(bench.item) << " on sm_" << kernel.compute_capability);
    kernel.run(bench.item.problem, bench.host);
    CHECK(join(bench.judged(DeviceKind::cuda).faults, "; ").empty());
  }
}

TEST_CASE("each gradient needs the allowance where grad_out has one sign") {
  Bench bench(sized(512, 256, 16, DType::float32, Distribution::uniform, Pass::forward_backward));
  for (int i = 0; i < 512 * 16; ++i)
    bench.set(&Tensors::grad_out, 0, i / 16, i % 16,
              std::abs(bench.get(&Tensors::grad_out, 0, i / 16, i % 16)));
  const Verdicts verdicts = verdicts_on({}, bench);
  check_allowance(verdicts);
  const GradientDeviation& gradients = *verdicts.on_cpu.gradient_deviation;
  for (const Deviation& deviation : {*gradients.dq, *gradients.dk, *gradients.dv})
    CHECK(deviation.error_ratio.value() > 3);
}

TEST_CASE("float32 through one TF32 product is wrong on a GPU, in the output and each gradient") {
  const auto [keys, distribution] =
      GENERATE(std::pair{64, Distribution::uniform}, std::pair{64, Distribution::normal},
               std::pair{2048, Distribution::normal});
  Bench bench(sized(16, keys, 64, DType::float32, distribution, Pass::forward_backward));
  const std::string faults = join(verdicts_on({.split = Split::one_rounded}, bench).on_gpu.faults, "; ");
  INFO(case_id(bench.item) << ": " << faults);
  for (const std::string name : {"out", "dq", "dk", "dv"})
    CHECK(faults.find(name + " is off") != std::string::npos);
}

TEST_CASE("float16 computed in bfloat16 is wrong on a GPU") {
  Bench bench(sized(32, 4096, 16, DType::float16, Distribution::normal));
  Problem lowered = bench.item.problem;
  lowered.dtype = DType::bfloat16;
  SimulatedKernel{}.run(lowered, bench.host);
  CHECK_FALSE(bench.judged(DeviceKind::cuda).faults.empty());
}

TEST_CASE("float64 gets no allowance") {
  Bench bench(sized(8, 256, 16, DType::float64, Distribution::uniform));
  implementation_of(Backend::math).prepare(bench.item.problem, *bench.device)->run(bench.host);
  CHECK(bench.judged(DeviceKind::cuda).deviation->error_ratio.value() ==
        bench.judged().deviation->error_ratio.value());
}
