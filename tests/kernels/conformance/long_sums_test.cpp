// Uniform inputs give sums of one sign, in which a tensor core's truncation adds up.
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "backends/own_backends.hpp"
#include "harness.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

constexpr std::int64_t most_keys = 131072;

Case uniform(DType dtype, std::int64_t keys, Pass pass) {
  if (device().id().kind != DeviceKind::cuda) SKIP("only a GPU truncates");
  return {
      .problem = {.seq_len = 4, .kv_len = keys, .head_dim = 8, .value_dim = 8, .dtype = dtype, .pass = pass},
      .distribution = Distribution::uniform};
}

}  // namespace

TEST_CASE("CUDA: uniform inputs from 64 to 131,072 keys", "[backward]") {
  const char* const asked = std::getenv("SDPA_TEST_KEYS");
  const std::int64_t limit =
      asked != nullptr ? std::stoll(asked) : (device().info().emulated ? 512 : most_keys);
  for (const std::int64_t keys : {64, 512, 4096, 16384, 65536, 131072}) {
    if (keys > limit) break;
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32}) {
      const Case item = uniform(dtype, keys, Pass::forward_backward);
      INFO(case_id(item));
      Trial trial({item, {}});
      for_each_backend(item.problem, [&](const Implementation& backend) {
        trial.run(backend);
        trial.require_right();
      });
    }
  }
}

TEST_CASE("CUDA: 131,072 uniform keys in one accumulator lose more than rounding explains", "[forward]") {
  Case item = uniform(DType::float16, most_keys, Pass::forward);
  if (device().compute_capability() < 80) SKIP("flash needs sm_80");
  // Keys are split only to fill the GPU, and empty sequences count towards that.
  Problem& problem = item.problem;
  problem.batch = 2048;
  Ragged& lengths = problem.ragged.emplace(std::vector<std::int64_t>(2048), std::vector<std::int64_t>(2048));
  lengths.seq_lens[0] = problem.seq_len;
  lengths.kv_lens[0] = problem.kv_len;
  Trial trial({item, {}});
  trial.run(implementation_of(Backend::flash));
  trial.require_right();
  if (!device().info().emulated) return;
  const Judgement by_rounding =
      judge(problem, trial.tensors().on_host(), DeviceKind::cpu, CheckDepth::all, 0, device().host_threads());
  CHECK(by_rounding.deviation->error_ratio.value() > 2);
}
