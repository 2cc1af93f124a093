#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "bench.hpp"
#include "inputs/tensor_file.hpp"
#include "reference/row_sample.hpp"
#include "support/text.hpp"
#include "sweep/read_sweep.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

constexpr std::array dtypes{DType::float32, DType::float16, DType::bfloat16};

/// The textbook steps on one head: float32 sums in order, and each intermediate stored in `stored`.
void run_plainly(const Bench& bench, DType stored) {
  const Tensors& host = bench.host;
  const auto round = [&](double value) { return static_cast<float>(round_to(stored, value)); };
  const auto rounded = [&](const TensorView& view) {
    std::vector<float> values(element_count(view.shape));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = round(load_element(view.data, view.dtype, i));
    return values;
  };
  const std::vector<float> q = rounded(host.q), k = rounded(host.k), v = rounded(host.v);
  for (std::int64_t row = 0; row < bench.item.problem.seq_len; ++row) {
    std::vector<float> weights(bench.item.problem.kv_len);
    for (std::size_t key = 0; key < weights.size(); ++key) {
      float sum = 0;
      for (int i = 0; i < 64; ++i) sum += q[row * 64 + i] * k[key * 64 + i];
      weights[key] = round(sum / 8);
    }
    const float largest = std::ranges::max(weights);
    float total = 0;
    for (float& weight : weights) total += weight = std::exp(weight - largest);
    for (float& weight : weights) weight = round(weight / total);
    for (int i = 0; i < 64; ++i) {
      float sum = 0;
      for (std::size_t key = 0; key < weights.size(); ++key) sum += weights[key] * v[key * 64 + i];
      bench.set(&Tensors::out, 0, row, i, sum);
    }
  }
}

/// Runs the test under the error model of each device.
DeviceKind each_model() { return GENERATE(DeviceKind::cpu, DeviceKind::cuda); }

}  // namespace

TEST_CASE("the reference agrees with PyTorch's float64 outputs and gradients") {
  const Sweep sweep = read_sweep(SDPA_SOURCE_DIR "/tests/reference/pytorch/cases.json");
  REQUIRE(sweep.cases.size() == 12);
  for (const Case& item : sweep.cases) {
    INFO(item.name);
    Bench bench(item);
    for (const TensorSpec& spec : tensor_specs(item.problem)) {
      if (!spec.is_output) continue;
      bench.device->fill((bench.host.*spec.member).data, 0, byte_size(spec.view));
      REQUIRE(TensorFile(item.tensors).load(item.problem, spec, bench.host, bench.pool));
    }
    const Judgement judgement = bench.judged();
    CHECK(join(judgement.faults, "; ").empty());
    const GradientDeviation& gradients = *judgement.gradient_deviation;
    for (const Deviation& deviation : {*judgement.deviation, *gradients.dq, *gradients.dk, *gradients.dv}) {
      CHECK(deviation.max_abs.value() <= 1e-12);
      CHECK(deviation.rows_checked == deviation.rows_total);
    }
  }
}

TEST_CASE("the expected error is about what a plain computation really makes") {
  for (const DType dtype : dtypes) {
    for (const Distribution distribution :
         {Distribution::normal, Distribution::uniform, Distribution::outliers}) {
      Bench bench(shaped(1, 48, 512, dtype, distribution));
      run_plainly(bench, dtype);
      const Judgement judgement = bench.judged();
      INFO(case_id(bench.item));
      CHECK(judgement.faults.empty());
      CHECK(*judgement.deviation->error_ratio > 0.3);
      CHECK(*judgement.deviation->error_ratio < 1.3);
    }
  }
}

TEST_CASE("float32 computed in half precision is wrong") {
  const DeviceKind model = each_model();
  Bench bench(shaped(1, 16, 256, DType::float32));
  run_plainly(bench, DType::float16);
  CHECK(*bench.judged(model).deviation->error_ratio > (model == DeviceKind::cpu ? 100 : 50));
  CHECK_FALSE(bench.judged(model).faults.empty());
}

TEST_CASE("dropping one of 4096 keys is wrong") {
  const DeviceKind model = each_model();
  for (const DType dtype : dtypes) {
    INFO(name_of(dtype));
    Bench bench(shaped(1, 128, 4096, dtype));
    Problem problem = bench.item.problem;
    bench.run(problem);
    CHECK(bench.judged(model).faults.empty());
    problem.kv_len = 4095;
    bench.run(problem);
    CHECK_FALSE(bench.judged(model).faults.empty());
  }
}

TEST_CASE("dropping the last of 65 or 961 keys is wrong in float32, even on uniform inputs") {
  const DeviceKind model = each_model();
  for (const std::int64_t keys : {65, 961}) {
    Bench bench(shaped(1, 16, keys, DType::float32, Distribution::uniform));
    Problem problem = bench.item.problem;
    --problem.kv_len;
    bench.run(problem);
    CHECK_FALSE(bench.judged(model).faults.empty());
  }
}

TEST_CASE("the mean of V is wrong, even on uniform inputs") {
  const DeviceKind model = each_model();
  for (const DType dtype : dtypes) {
    for (const Distribution distribution : {Distribution::normal, Distribution::uniform}) {
      Bench bench(shaped(2, 128, 128, dtype, distribution));
      Problem problem = bench.item.problem;
      problem.scale = 0;
      bench.run(problem);
      INFO(case_id(bench.item));
      CHECK_FALSE(bench.judged(model).faults.empty());
    }
  }
}

TEST_CASE("one NaN is wrong, in a row that is sampled or not") {
  const DeviceKind model = each_model();
  Bench bench(shaped(4, 1024, 256, DType::bfloat16));
  bench.run(bench.item.problem);
  bench.set(&Tensors::out, 2, 700, 5, NAN);
  const Judgement judgement = bench.judged(model, CheckDepth::spot);
  CHECK(judgement.deviation->rows_checked < 400);
  CHECK(judgement.deviation->rows_total == 4096);
  CHECK(judgement.deviation->non_finite == 1);
  CHECK_FALSE(judgement.faults.empty());
}

TEST_CASE("a swallowed NaN is wrong") {
  const DeviceKind model = each_model();
  Bench bench(shaped(1, 5, 5, DType::float32));
  bench.run(bench.item.problem);
  bench.set(&Tensors::q, 0, 2, 0, NAN);
  CHECK(bench.judged(model).faults ==
        std::vector<std::string>{"out has 64 finite values where the reference is NaN"});
}

TEST_CASE("one bad row among thousands is wrong, in the output or any gradient") {
  const DeviceKind model = each_model();
  Case item = shaped(16, 128, 128, DType::float16);
  item.problem.pass = Pass::forward_backward;
  Bench bench(item);
  for (const TensorSpec& spec : tensor_specs(item.problem)) {
    if (!spec.is_output) continue;
    bench.run(item.problem);
    for (int i = 0; i < 64; ++i) bench.set(spec.member, 9, 77, i, bench.get(spec.member, 9, 77, i) * 1.02);
    const std::vector<std::string> faults = bench.judged(model).faults;
    REQUIRE(faults.size() == 1);
    CHECK(faults[0].starts_with(std::string(spec.name) + "'s worst row (batch 0, head 9, row 77)"));
  }
}

TEST_CASE("a sample has the ends, the tile edges and every head") {
  Problem problem = shaped(8, 1000, 1000, DType::float32).problem;
  problem.batch = 3;
  const std::vector<RowPosition> rows = reference::choose_rows(problem, 1, false, 0).queries;
  CHECK(rows.size() < 200);
  for (const RowPosition edge : {RowPosition{0, 0, 0}, {0, 0, 63}, {0, 0, 64}, {2, 7, 960}, {2, 7, 999}}) {
    CHECK(std::ranges::binary_search(rows, edge));
  }
  for (int head = 0; head < 24; ++head) {
    CHECK(
        std::ranges::any_of(rows, [&](const RowPosition& row) { return row.entry * 8 + row.head == head; }));
  }
}

TEST_CASE("float32 gradients may have the error of a fast logarithm, and not ten times that") {
  const DeviceKind model = each_model();
  Case item = shaped(2, 32, 32, DType::float32);
  item.problem.pass = Pass::forward_backward;
  Bench bench(item);
  for (const double error : {0x1p-19, 10 * 0x1p-19}) {
    bench.run(item.problem);
    for (std::int64_t i = 0; i < element_count(bench.host.dv.shape); ++i) {
      static_cast<float*>(bench.host.dv.data)[i] *= static_cast<float>(1 + error);
    }
    CHECK(bench.judged(model).faults.empty() == (error == 0x1p-19));
  }
}

TEST_CASE("a float32 sum of one term, again and again, is right, and not with a term less") {
  constexpr std::int64_t queries = 4096;
  Case item = shaped(1, queries, 3, DType::float32);
  item.problem.pass = Pass::forward_backward;
  item.problem.scale = 0;
  Bench bench(item);
  std::fill_n(static_cast<float*>(bench.host.grad_out.data), element_count(bench.host.grad_out.shape), 1.0F);
  bench.run(item.problem);
  for (const std::int64_t terms : {queries, queries - 1}) {
    float sum = 0;
    for (std::int64_t term = 0; term < terms; ++term) sum += 1.0F / 3;
    std::fill_n(static_cast<float*>(bench.host.dv.data), element_count(bench.host.dv.shape), sum);
    CHECK(bench.judged().faults.empty() == (terms == queries));
  }
}

TEST_CASE("so is a sum of equal values under equal keys") {
  Bench bench(shaped(1, 1, 2000, DType::float32));
  std::fill_n(static_cast<float*>(bench.host.k.data), element_count(bench.host.k.shape), 0.0F);
  std::fill_n(static_cast<float*>(bench.host.v.data), element_count(bench.host.v.shape), 0.7F);
  run_plainly(bench, DType::float32);
  CHECK(join(bench.judged().faults, "; ").empty());
  run_plainly(bench, DType::float16);
  CHECK_FALSE(bench.judged().faults.empty());
}

TEST_CASE("a kernel that flushes vanishing weights to zero is right") {
  // The farthest keys' gradients consist of nothing else.
  Case item = shaped(8, 16, 512, DType::float32);
  item.problem.causal = Causal::bottom_right;
  item.problem.pass = Pass::forward_backward;
  item.problem.alibi = GENERATE(true, false);
  if (!item.problem.alibi) item.problem.scale = 4;
  Bench bench(item);
  bench.run(item.problem);
  CHECK(join(bench.judged(DeviceKind::cpu, CheckDepth::all).faults, "; ").empty());
}

TEST_CASE("so is one that flushes every weight beside a sink") {
  Case item = shaped(1, 4, 256, DType::float32);
  item.problem.pass = Pass::forward_backward;
  item.problem.sinks = true;
  Bench bench(item);
  // Every score is -82, and every key adds the same to dq.
  for (const auto& [view, value] : {std::pair{bench.host.q, 1.0F},
                                    {bench.host.k, -10.25F},
                                    {bench.host.v, 1.0F},
                                    {bench.host.grad_out, 1.0F}})
    std::fill_n(static_cast<float*>(view.data), element_count(view.shape), value);
  bench.run(item.problem);
  CHECK(*static_cast<float*>(bench.host.dq.data) == 0);
  CHECK(join(bench.judged().faults, "; ").empty());
}

TEST_CASE("a judge that is given another's rows computes none") {
  Case item = shaped(2, 40, 50, DType::float32);
  item.problem.pass = Pass::forward_backward;
  Bench bench(item);
  bench.run(item.problem);
  Judge first(item.problem, bench.host, {}, bench.pool);
  const Judgement judgement = first.judge();
  REQUIRE(judgement.faults.empty());

  bench.set(&Tensors::v, 0, 0, 0, 100);  // Only a new computation would see it.
  Judge second(item.problem, bench.host, {}, bench.pool);
  second.adopt(first.kept());
  CHECK(second.judge().gradient_deviation == judgement.gradient_deviation);
  CHECK_FALSE(bench.judged().faults.empty());
}

TEST_CASE("the reference's work on a backward pass is bounded") {
  for (const std::int64_t length : {16384, 131072}) {
    Problem problem = shaped(8, length, length, DType::float32).problem;
    problem.kv_heads = 2;
    problem.pass = Pass::backward;
    CHECK(reference::choose_rows(problem, 5e8, false, 0).queries.size() < 300);
    const reference::RowSample thinned = reference::choose_rows(problem, 2e7, true, 0);
    CHECK((thinned.is_thinned && thinned.queries.size() < 300 && thinned.keys.size() > 1000));
  }
}

TEST_CASE("NaN in V excuses NaN in its own head, and nothing else") {
  Case item = shaped(2, 4, 8, DType::float32);
  item.problem.causal = Causal::top_left;
  Bench bench(item);
  bench.run(item.problem);
  bench.set(&Tensors::v, 0, 7, 0, NAN);
  CHECK(bench.judged().faults.empty());
  bench.set(&Tensors::out, 0, 1, 0, NAN);
  CHECK(bench.judged().faults.empty());
  const auto [head, value] = GENERATE(std::pair<int, double>{1, NAN}, std::pair<int, double>{0, 9});
  bench.set(&Tensors::out, head, 2, 0, value);
  CHECK_FALSE(bench.judged().faults.empty());
}
