// Every backend, on every instruction set, against the float64 reference and against values known in advance.
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <map>

#include "cases.hpp"
#include "core/dtype.hpp"
#include "harness.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

constexpr std::array dtypes{DType::float32, DType::float16, DType::bfloat16, DType::float64,
                            DType::float8_e4m3};

void check_near(const Trial& trial, std::int64_t head, std::int64_t row, double expected) {
  const DType dtype = trial.problem().source_dtype();
  const double rounding = dtype == DType::bfloat16 ? 0x1p-7 : (dtype == DType::float16 ? 0x1p-10 : 1e-6);
  CHECK(std::abs(trial.at(&Tensors::out, head, row) - expected) <=
        rounding * std::max(1.0, std::abs(expected)));
}

void check_mean_of_v(const Trial& trial, std::int64_t row, std::int64_t keys) {
  double sum = 0;
  for (std::int64_t key = 0; key < keys; ++key) sum += trial.at(&Tensors::v, 0, key);
  check_near(trial, 0, row, keys == 0 ? 0 : sum / static_cast<double>(keys));
}

void check_causal_corner(const Trial& trial) {
  const bool top_left = trial.problem().causal == Causal::top_left;
  // How many keys each row sees. V is read back, since FP8 does not hold 0 to 4 exactly under its scale.
  std::vector<int> keys = top_left ? std::vector{1, 2} : std::vector{4, 5};
  if (trial.problem().seq_len == 5) keys = top_left ? std::vector{1, 2, 2, 2, 2} : std::vector{0, 0, 0, 1, 2};
  for (std::int64_t row = 0; row < std::ssize(keys); ++row) check_mean_of_v(trial, row, keys[row]);
}

/// These hold whatever the reference says.
const std::map<std::string, void (*)(const Trial&)> known_values{
    {"row with no visible key",
     [](const Trial& trial) {
       CHECK(trial.at(&Tensors::out, 1, 5) == 0);
       if (trial.problem().has_backward()) CHECK(trial.at(&Tensors::dq, 1, 5) == 0);
     }},
    {"NaN in a query",
     [](const Trial& trial) {
       for (int row = 0; row < 5; ++row) CHECK(std::isnan(trial.at(&Tensors::out, 0, row)) == (row == 2));
     }},
    {"lowest finite mask value", [](const Trial& trial) { check_mean_of_v(trial, 0, 3); }},
    {"causal corner", check_causal_corner},
    {"tile padding takes weight",
     [](const Trial& trial) { check_mean_of_v(trial, 2, trial.problem().kv_len); }},
    {"head groups",
     [](const Trial& trial) {
       for (int head = 0; head < 6; ++head) check_near(trial, head, 3, head < 3 ? 0 : 1);
     }},
    {"very large logits",
     [](const Trial& trial) {
       CHECK(trial.at(&Tensors::out, 0, 0) ==
             round_to(trial.problem().source_dtype(), trial.at(&Tensors::v, 0, 0)));
     }},
    {"a cache of zeros", [](const Trial& trial) { check_mean_of_v(trial, 0, 3); }},
    {"LSE of a row with no key",
     [](const Trial& trial) {
       CHECK(trial.lse_at(1, 4) == -INFINITY);
       CHECK(std::isfinite(trial.lse_at(1, 5)));
     }},
    {"zero or negative scale",
     [](const Trial& trial) {
       for (int row = 0; trial.problem().scale == 0 && row < 65; row += 16)
         check_mean_of_v(trial, row, row + 1);
     }},
};

/// The emulator is slow, so there one dtype takes the backward passes of the options that all dtypes share
/// their code for.
bool is_left_out(const Problem& problem) {
  return device().info().emulated && problem.has_backward() && problem.dtype != DType::bfloat16 &&
         (problem.has_structured_mask() || problem.shared_kv || problem.return_lse);
}

void check_edge_cases(Pass pass) {
  for (const DType dtype : dtypes) {
    std::vector<Probe> probes = edge_cases(dtype, pass);
    std::ranges::move(option_cases(dtype, pass), std::back_inserter(probes));
    for (const Probe& probe : probes) {
      if (is_left_out(probe.item.problem)) continue;
      INFO(probe.item.name << ": " << case_id(probe.item));
      Trial trial(probe);
      for_each_backend(probe.item.problem, [&](const Implementation& backend) {
        trial.run(backend);
        const Judgement judgement = trial.require_right();
        if (probe.item.name == "mask value of -1e9")
          CHECK(judgement.warnings.empty() == (dtype == DType::float64));
        if (const auto known = known_values.find(probe.item.name); known != known_values.end())
          known->second(trial);
      });
    }
  }
}

/// One in four runs on every instruction set. SDPA_TEST_CASES asks for another number of them, all of which
/// do.
void check_random_cases(std::initializer_list<Pass> passes) {
  const bool emulated = device().info().emulated;
  const RandomLimits limits = emulated ? RandomLimits{140, 256, 3, 2} : RandomLimits{200, 256, 6, 2};
  const char* const asked = std::getenv("SDPA_TEST_CASES");
  const std::uint64_t count = asked != nullptr ? std::stoull(asked) : (emulated ? 40 : 120);
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    Random random = Random(seed).stream(passes.size());
    const DType dtype = seed % 10 >= 8 ? dtypes[seed % 10 - 5] : dtypes[seed % 3];
    const Pass pass = random.pick(passes);
    const Case item = random_case(random, limits, dtype, pass);
    INFO("seed " << seed << ": " << case_id(item));
    Trial trial({item, {}}, seed);
    for_each_backend(
        item.problem,
        [&](const Implementation& backend) {
          const std::uint64_t first = trial.run(backend);
          trial.require_right();
          if (!emulated && is_deterministic(backend, item.problem)) CHECK(trial.run(backend) == first);
        },
        seed % 4 != 1 && asked == nullptr);
  }
}

}  // namespace

TEST_CASE("edge cases, forward", "[forward]") { check_edge_cases(Pass::forward); }
TEST_CASE("edge cases, backward", "[backward]") { check_edge_cases(Pass::forward_backward); }
TEST_CASE("random cases, forward, twice with the same bits", "[forward]") {
  check_random_cases({Pass::forward});
}
TEST_CASE("random cases, backward, twice with the same bits", "[backward]") {
  check_random_cases({Pass::backward, Pass::forward_backward});
}

TEST_CASE("masks broadcast along any dimensions, in any type", "[forward]") {
  for (int axes = 0; axes < 16; ++axes) {
    Case item{.problem = {.batch = 2,
                          .heads = 2,
                          .seq_len = 19,
                          .kv_len = 37,
                          .head_dim = 16,
                          .value_dim = 16,
                          .dtype = dtypes[axes % 4]}};
    const auto size = [&](int axis, std::int64_t full) { return (axes >> axis & 1) != 0 ? full : 1; };
    item.problem.mask =
        MaskShape{static_cast<DType>(axes % 5), {size(0, 2), size(1, 2), size(2, 19), size(3, 37)}};
    INFO("axes " << axes << ", " << name_of(item.problem.mask->dtype) << " mask");
    Trial trial({item, {}});
    for_each_backend(item.problem, [&](const Implementation& backend) {
      trial.run(backend);
      trial.require_right();
    });
  }
}

TEST_CASE("dropout differs between heads, with a counter past 32 bits", "[backward]") {
  Case item{.problem = {.heads = 2,
                        .seq_len = 9,
                        .kv_len = 40,
                        .head_dim = 8,
                        .value_dim = 8,
                        .dtype = DType::float16,
                        .scale = 0,
                        .pass = Pass::forward_backward}};
  item.problem.dropout = 0.5;
  for (const std::uint64_t seed : {std::uint64_t{7}, (std::uint64_t{1} << 32) + 7}) {
    Trial trial({item, {}}, seed);
    for_each_backend(item.problem, [&](const Implementation& backend) {
      trial.run(backend);
      trial.require_right();
      // The heads share V and weigh it evenly, so only their masks can tell them apart.
      CHECK(trial.at(&Tensors::out, 0, 0) != trial.at(&Tensors::out, 1, 0));
    });
  }
}
