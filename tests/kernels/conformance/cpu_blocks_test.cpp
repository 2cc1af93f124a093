// Shapes that reach what small ones cannot in the CPU kernels: several blocks of keys and of queries, runs of
// blocks, keys split among threads, and bundles of KV heads.
#include <catch2/catch_test_macros.hpp>

#include "core/dtype.hpp"
#include "harness.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

void check_blocks(Problem problem) {
  if (device().id().kind != DeviceKind::cpu) return;
  problem.value_dim = problem.head_dim + 3;
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    problem.dtype = dtype;
    const Case item{.problem = problem};
    INFO(case_id(item));
    Trial trial({item, {}});
    for_each_backend(problem, [&](const Implementation& backend) {
      const std::uint64_t first = trial.run(backend);
      trial.require_right();
      CHECK(trial.run(backend) == first);
    });
  }
}

void check_probe(const Probe& probe) {
  INFO(case_id(probe.item));
  Trial trial(probe);
  for_each_backend(probe.item.problem, [&](const Implementation& backend) {
    trial.run(backend);
    trial.require_right();
  });
}

/// Of 32 features.
void fill_row(const Tensors& host, TensorMember member, std::int64_t head, std::int64_t row, double first,
              double others) {
  std::vector<double> values(32, others);
  values[0] = first;
  store_elements((host.*member).data, (host.*member).dtype, offset_of(host, member, {0, head, row}), values);
}

constexpr std::array integer_caches{DType::int8, DType::q8_0, DType::q4_0, DType::mxfp4, DType::nvfp4};

}  // namespace

TEST_CASE("several blocks of queries and keys on the CPU", "[backward]") {
  const Problem problem{
      .heads = 2, .seq_len = 131, .kv_len = 531, .head_dim = 9, .pass = Pass::forward_backward};
  check_blocks(problem);
  Problem window = problem;
  window.causal = Causal::bottom_right;
  window.window_left = 290;
  window.alibi = window.sinks = true;
  window.softcap = 3;
  window.dropout = 0.2;
  check_blocks(window);
}

TEST_CASE("mask tensors that hide, show and mix whole tiles on the CPU", "[backward]") {
  if (device().id().kind != DeviceKind::cpu) return;
  constexpr std::int64_t keys = 563;
  for (const DType type : {DType::boolean, DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const Edit bands = [type](const Tensors& host) {
      const auto [shown, hidden] = type == DType::boolean ? std::pair(1.0, 0.0) : std::pair(0.0, -HUGE_VAL);
      for (std::int64_t at = 0; at < element_count(host.mask.shape); ++at) {
        const std::int64_t query = at / keys, key = at % keys;
        // The first queries see two bands, of which one has a single hole. The last see no key or one.
        const bool sees = query < 70
                              ? (key >= 19 && key < 150) || (key >= 420 && key < 541 && at != 5 * keys + 470)
                              : at == 99 * keys + 300;
        store_element(host.mask.data, type, at, sees ? shown : hidden);
      }
    };
    for (const std::int64_t queries : {2, 131}) {
      Case item{.problem = {.heads = 2,
                            .kv_heads = 1,
                            .seq_len = queries,
                            .kv_len = keys,
                            .head_dim = 16,
                            .value_dim = 16,
                            .dtype = type == DType::boolean ? DType::bfloat16 : DType::float32,
                            .pass = queries == 2 ? Pass::forward : Pass::forward_backward}};
      item.problem.mask = MaskShape{type, {1, 1, queries, keys}};
      INFO(name_of(type) << " mask, " << queries << " queries");
      Trial trial({item, bands});
      for_each_backend(item.problem, [&](const Implementation& backend) {
        trial.run(backend);
        trial.require_right();
      });
    }
  }
}

TEST_CASE("runs of blocks on the CPU, some of them empty", "[forward]") {
  for (const std::int64_t longest : {2, 19}) {
    Problem problem{.batch = 30, .heads = 7, .kv_heads = 7, .seq_len = longest, .kv_len = 40, .head_dim = 8};
    problem.ragged.emplace();
    for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
      problem.ragged->seq_lens.push_back(entry % (longest + 1));
      problem.ragged->kv_lens.push_back(entry * 10 % 50);
    }
    check_blocks(problem);
  }
}

TEST_CASE("long decoding on the CPU", "[forward]") {
  Problem with_sinks{.heads = 5, .kv_len = 3301, .head_dim = 37};
  with_sinks.sinks = true;
  check_blocks(with_sinks);
  // Cut finer than the threads alone would ask.
  check_blocks({.heads = 2, .kv_heads = 2, .kv_len = 16411, .head_dim = 5, .page_size = 16});
  const Problem bundled{.heads = 12,
                        .kv_heads = 4,
                        .seq_len = 2,
                        .kv_len = 1001,
                        .head_dim = 17,
                        .causal = Causal::bottom_right};
  for (const Layout layout : {Layout::bhsd, Layout::bshd}) {
    Problem problem = bundled;
    problem.layout = layout;
    problem.page_size = 16;
    check_blocks(problem);
    problem.page_size = 5;
    problem.alibi = true;
    problem.window_left = 700;
    check_blocks(problem);
  }
}

TEST_CASE("a single panel of queries on the CPU, whose products stop often to fetch", "[forward]") {
  for (const std::int64_t seq_len : {13, 23})
    check_blocks({.seq_len = seq_len, .kv_len = 555, .head_dim = 131});
}

TEST_CASE("every height and tail of a decoding tile on the CPU", "[forward]") {
  for (const std::int64_t heads : {1, 2, 3, 5, 12}) {
    for (const std::int64_t head_dim : {13, 61, 93, 122, 141})
      check_blocks({.heads = heads, .kv_len = 64 + heads, .head_dim = head_dim});
  }
}

TEST_CASE("grouped decoding from ggml's blocks on the CPU", "[forward]") {
  if (device().id().kind != DeviceKind::cpu) return;
  for (const DType cache : {DType::q8_0, DType::q4_0}) {
    Case item{.problem = {.heads = 6,
                          .kv_heads = 2,
                          .kv_len = 149,
                          .head_dim = 96,
                          .value_dim = 64,
                          .dtype = DType::float16}};
    item.problem.kv_dtype = cache;
    check_probe({item, {}});
    item.problem.seq_len = 3;
    item.problem.causal = Causal::bottom_right;
    item.problem.page_size = 16;
    check_probe({item, {}});

    // Beside the first key, each weight is just under half of what 16 bits can hold.
    item.problem = {
        .heads = 4, .kv_heads = 1, .kv_len = 64, .head_dim = 32, .value_dim = 32, .dtype = DType::float16};
    item.problem.kv_dtype = cache;
    item.problem.scale = 11.2 / 32;
    check_probe({item, [](const Tensors& host) {
                   for (std::int64_t head = 0; head < 4; ++head) fill_row(host, &Tensors::q, head, 0, 1, 1);
                   for (std::int64_t key = 0; key < 64; ++key) {
                     fill_row(host, &Tensors::k, 0, key, key == 0 ? 1 : 0, key == 0 ? 1 : 0);
                     fill_row(host, &Tensors::v, 0, key, 1, 1);
                   }
                 }});
  }
}

TEST_CASE("every height and tail of decoding in fixed point on the CPU", "[forward]") {
  if (device().id().kind != DeviceKind::cpu) return;
  for (const DType cache : integer_caches) {
    for (const std::int64_t heads : {1, 2, 3, 5, 6, 12}) {
      Case item{.problem = {.heads = 2 * heads,
                            .kv_heads = 2,
                            .kv_len = 61 + 7 * heads,
                            .head_dim = 64,
                            .value_dim = 96,
                            .dtype = heads % 2 == 0 ? DType::float16 : DType::bfloat16}};
      item.problem.kv_dtype = cache;
      if (heads % 3 == 0) item.problem.page_size = 8;
      check_probe({item, {}});
    }
  }
}

TEST_CASE("a query's small features count on the CPU, where the keys miss its great one", "[forward]") {
  if (device().id().kind != DeviceKind::cpu) return;
  for (const DType cache : integer_caches) {
    Case item{.problem = {.heads = 4,
                          .kv_heads = 2,
                          .kv_len = 200,
                          .head_dim = 32,
                          .value_dim = 32,
                          .dtype = DType::float16}};
    item.problem.kv_dtype = cache;
    item.problem.layout = Layout::bshd;
    // The first keys are zeros, on which 16 bits do no harm.
    check_probe({item, [](const Tensors& host) {
                   for (std::int64_t head = 0; head < 4; ++head)
                     fill_row(host, &Tensors::q, head, 0, 2048, 0.18);
                   for (std::int64_t row = 0; row < 400; ++row)
                     fill_row(host, &Tensors::k, row % 2, row / 2, 0, row < 200 ? 0 : row % 3);
                 }});
  }
}
