// Shapes that reach every path of `flash:hopper`. On the emulator they run under several orders of warps.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "backends/own_backends.hpp"
#include "core/dtype.hpp"
#include "harness.hpp"
#include "kernels/cuda/hopper/tilings.hpp"
#include "sweep/probes/catalogue.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

const std::string hopper = "flash:hopper";

void require_hopper() {
  if (device().id().kind != DeviceKind::cuda || device().compute_capability() != 90) SKIP("it needs sm_90");
}

Problem causal(DType dtype, std::int64_t seq_len, std::int64_t kv_len, std::int64_t head_dim) {
  return {.seq_len = seq_len,
          .kv_len = kv_len,
          .head_dim = head_dim,
          .value_dim = head_dim,
          .dtype = dtype,
          .causal = Causal::bottom_right};
}

Problem ragged(Problem problem, const Ragged& lengths) {
  problem.batch = std::ssize(lengths.seq_lens);
  problem.seq_len = std::ranges::max(lengths.seq_lens);
  problem.kv_len = std::ranges::max(lengths.kv_lens);
  problem.ragged = lengths;
  return problem;
}

}  // namespace

TEST_CASE("Hopper: every row of the tile table", "[forward][hopper][large]") {
  require_hopper();
  const bool emulated = device().info().emulated;
  bool takes_float16 = false;
  for (const auto& tiles : kernels::cuda::hopper::tile_table) {
    const std::string name = hopper + "[tiles=" + std::to_string(tiles.rows) + 'x' +
                             std::to_string(tiles.keys) + 'x' + std::to_string(tiles.stages) + ']';
    takes_float16 = !takes_float16;
    for (const DType half : {DType::float16, DType::bfloat16}) {
      if ((emulated || tiles.element_bytes == 1) && (half == DType::float16) != takes_float16) continue;
      // The last warpgroup has some rows, and three tiles of keys are too few to be split.
      Problem problem = causal(tiles.element_bytes == 1 ? DType::float8_e4m3 : half, tiles.rows - 50,
                               2 * tiles.keys + 9, tiles.widths.head);
      problem.value_dim = tiles.widths.value;
      problem.return_lse = true;
      check_on_cuda(name, {.problem = problem});
      if (emulated) continue;
      // More tasks than multiprocessors, each of which goes round the stages several times.
      problem.heads = problem.kv_heads = 20;
      problem.seq_len = problem.kv_len = 1400;
      check_on_cuda(name, {.problem = problem});
    }
  }
}

TEST_CASE("Hopper: ragged and grouped under a window, with rows and sequences that see nothing",
          "[forward][hopper]") {
  require_hopper();
  for (const DType dtype : {DType::bfloat16, DType::float8_e4m3}) {
    // Five heads leave three rows of a tile over.
    Problem problem = ragged(causal(dtype, 1, 1, 16), {{45, 0, 3, 5}, {20, 7, 203, 0}});
    problem.heads = 5;
    problem.value_dim = 48;
    problem.window_left = 140;
    problem.sinks = problem.return_lse = true;
    problem.layout = Layout::bshd;
    check_on_cuda(hopper, {.problem = problem});
  }
}

TEST_CASE("Hopper: a block goes from task to task, with and without keys", "[forward][hopper]") {
  require_hopper();
  for (const DType dtype : {DType::float16, DType::float8_e4m3}) {
    // Empty sequences make more tasks than multiprocessors, so that the last ones come from the queue.
    Ragged lengths{std::vector<std::int64_t>(200), std::vector<std::int64_t>(200)};
    for (const auto& [entry, keys] : {std::pair{0, 130}, {180, 3}, {181, 0}, {182, 250}, {199, 128}}) {
      lengths.seq_lens[entry] = 2;
      lengths.kv_lens[entry] = keys;
    }
    // With two consumers, and with three.
    for (const std::string& name : {hopper, hopper + "[tiles=192x128x3]"})
      check_on_cuda(name, {.problem = ragged(causal(dtype, 1, 1, 16), lengths)});
  }
}

TEST_CASE("Hopper: blocks take tasks of one length in turn", "[forward][hopper_long]") {
  require_hopper();
  Problem problem = causal(DType::bfloat16, 1, 2, 8);
  problem.batch = 7;
  problem.heads = problem.kv_heads = 19;
  check_on_cuda(hopper, {.problem = problem});
}

TEST_CASE("Hopper: decoding, with keys split across blocks of which some get none", "[forward][hopper]") {
  require_hopper();
  for (const DType dtype : {DType::bfloat16, DType::float8_e4m3}) {
    Problem problem = ragged(causal(dtype, 1, 1, 32), {{8, 1}, {600, 1}});
    problem.heads = 4;
    problem.sinks = problem.return_lse = true;
    check_on_cuda(hopper, {.problem = problem});
  }
}

TEST_CASE("Hopper: the backward pass at each width, round its stages", "[backward][hopper][large]") {
  require_hopper();
  for (const auto& [dtype, head_dim, value_dim] : {std::tuple{DType::bfloat16, 64, 40},
                                                   {DType::float16, 88, 96},
                                                   {DType::float16, 104, 128},
                                                   {DType::bfloat16, 192, 128},
                                                   {DType::float16, 184, 192},
                                                   {DType::bfloat16, 256, 200}}) {
    Problem problem = causal(dtype, head_dim == 64 ? 131 : 67, head_dim > 128 ? 70 : 140, head_dim);
    problem.heads = 2;
    problem.value_dim = value_dim;
    problem.pass = Pass::forward_backward;
    check_on_cuda(hopper, {.problem = problem});
    if (device().info().emulated) continue;
    problem.dtype = dtype == DType::float16 ? DType::bfloat16 : DType::float16;
    problem.seq_len = problem.kv_len = 1000;
    check_on_cuda(hopper, {.problem = problem});
  }
}

TEST_CASE("Hopper: NaN in one sequence stays out of its neighbours, which TMA could reach",
          "[backward][hopper]") {
  require_hopper();
  Problem problem = ragged(causal(DType::float16, 1, 1, 16), {{9, 4, 0, 11}, {20, 6, 3, 5}});
  problem.pass = Pass::forward_backward;
  problem.window_left = 7;
  const auto in_second = [](std::int64_t first, std::int64_t count) {
    return [=](auto, auto row, auto) {
      return row >= first && row < first + count ? std::optional<double>(NAN) : std::nullopt;
    };
  };
  Trial trial({{.problem = problem}, [&](const Tensors& host) {
                 for (const TensorView& view : {host.q, host.grad_out}) set_elements(view, in_second(9, 4));
                 for (const TensorView& view : {host.k, host.v}) set_elements(view, in_second(20, 6));
               }});
  trial.run(*find_own_backend(hopper));
  trial.require_right();
}

TEST_CASE("Hopper: a long FP8 sum of one sign keeps its later keys", "[forward][hopper_long]") {
  require_hopper();
  const std::int64_t keys = device().info().emulated ? 12288 : 131072;
  // Empty sequences keep the keys from being split.
  Ragged lengths{std::vector<std::int64_t>(keys), std::vector<std::int64_t>(keys)};
  lengths.seq_lens[0] = 32;
  lengths.kv_lens[0] = keys;
  check_on_cuda(hopper, {.problem = ragged(causal(DType::float8_e4m3, 1, 1, 16), lengths),
                         .distribution = Distribution::uniform});
}
