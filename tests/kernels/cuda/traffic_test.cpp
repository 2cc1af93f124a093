// The emulator's counts for `flash` and its variants, against what its tiles should need.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>

#include "backends/own_backends.hpp"
#include "emulator/emulator.hpp"
#include "gpu.hpp"
#include "inputs/case_tensors.hpp"
#include "inputs/generate.hpp"

using namespace sdpa;
using namespace sdpa::test;
using emulator::Counters;

namespace {

constexpr std::int64_t query_tile = 128;
constexpr std::int64_t mma_multiplications = std::int64_t{16} * 8 * 16;
constexpr std::int64_t sector_bytes = 32;

std::vector<Counters> launches_of(const std::string& backend, const Problem& problem) {
  Device& device = emulated_gpu();
  CaseTensors tensors(problem, device);
  fill_inputs({.problem = problem}, 1, tensors.on_host(), device.host_threads());
  tensors.send_inputs();
  const std::unique_ptr<Plan> plan = find_own_backend(backend)->prepare(problem, device);
  emulator::take_launches();
  plan->run(tensors.on_device());
  device.synchronize();
  return emulator::take_launches();
}

/// Counts whole sectors, so that poor coalescing fails too.
void check_traffic(const Counters& launch, std::int64_t bytes_read, std::int64_t bytes_written) {
  const std::int64_t moved = (launch.global_sectors_read + launch.global_sectors_written) * sector_bytes;
  const double ratio = static_cast<double>(moved) / static_cast<double>(bytes_read + bytes_written);
  const std::string test = Catch::getResultCapture().getCurrentTestName();
  // scripts/dev/check-hopper-code shows this line.
  INFO("traffic of " << test.substr(0, test.find(':')) << ": " << ratio << " times the model's "
                     << bytes_read + bytes_written << " bytes");
  INFO(launch.kernel);
  CHECK(launch.global_bytes_read >= bytes_read);
  CHECK(launch.global_bytes_written >= bytes_written);
  CHECK(ratio <= 1.05);
}

/// Of the kernel with five products, for one dense head. An addition to dQ's sums counts as a write.
void check_backward_traffic(const Counters& launch, const Problem& problem, std::int64_t tile_keys) {
  const std::int64_t row = problem.head_dim * 2;
  const std::int64_t visits = problem.kv_len / tile_keys * problem.seq_len;
  check_traffic(launch, 2 * problem.kv_len * row + visits * (2 * row + 12),
                2 * problem.kv_len * row + visits * 2 * row);
}

Problem prefill(std::int64_t head_dim) {
  return {
      .seq_len = 384, .kv_len = 384, .head_dim = head_dim, .value_dim = head_dim, .dtype = DType::float16};
}

}  // namespace

TEST_CASE("forward: Q and the output move once, K and V once for each tile of queries that sees them") {
  Problem problem = prefill(GENERATE(64, 128));
  std::int64_t keys = 384 + 384 + 384;
  SECTION("dense") {}
  SECTION("causal") {
    problem.causal = Causal::top_left;
    keys = 128 + 256 + 384;
  }
  SECTION("window") {
    problem.causal = Causal::top_left;
    problem.window_left = 64;
    keys = 128 + 192 + 192;
  }
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 1);
  const std::int64_t row = problem.head_dim * 2;
  check_traffic(launches[0], (384 + 2 * keys) * row, 384 * row);
  CHECK(launches[0].matrix_instructions == 2 * query_tile * keys * problem.head_dim / mma_multiplications);
  CHECK(launches[0].bank_conflicts == 0);
}

TEST_CASE("decode: the keys are split across blocks, and read once for the whole head group") {
  Problem problem = prefill(GENERATE(64, 128));
  problem.heads = 4;
  problem.seq_len = 1;
  problem.kv_len = 2048;
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 2);
  const std::int64_t splits = launches[0].blocks;
  const std::int64_t row = problem.head_dim * 2;
  CHECK(splits >= 8);
  check_traffic(launches[0], (splits * 4 + 2 * problem.kv_len) * row, splits * 4 * problem.head_dim * 4);
  CHECK(launches[0].bank_conflicts == 0);
}

TEST_CASE("decode: an 8-bit cache is read at its stored size") {
  Problem problem = prefill(GENERATE(64, 128));
  problem.heads = 4;
  problem.seq_len = 1;
  problem.kv_len = 1024;
  problem.kv_dtype = problem.head_dim == 64 ? DType::int8 : DType::float8_e4m3;
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 2);
  const std::int64_t rows = launches[0].blocks * 4;
  check_traffic(launches[0], (rows * 2 + 2 * problem.kv_len) * problem.head_dim, rows * problem.head_dim * 4);
  CHECK(launches[0].bank_conflicts == 0);
}

TEST_CASE("latent decode: the cache is read once for 32 heads, as both K and V") {
  Problem problem{
      .heads = 64, .seq_len = 1, .kv_len = 96, .head_dim = 576, .value_dim = 512, .dtype = DType::bfloat16};
  problem.shared_kv = true;
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 1);
  check_traffic(launches[0], (problem.heads + 2 * problem.kv_len) * 576 * 2, problem.heads * 512 * 2);
  CHECK(launches[0].bank_conflicts == 0);
}

TEST_CASE("tiles that a structured mask hides are neither read nor multiplied, in either pass") {
  constexpr std::int64_t tile = 64;
  Problem problem = prefill(64);
  problem.seq_len = problem.kv_len = 4 * tile;
  problem.pass = Pass::forward_backward;
  std::int64_t tiles = 0;
  SECTION("documents") {
    problem.documents = Documents{{tile, tile + tile, tile}};
    tiles = 1 + 4 + 1;
  }
  SECTION("prefix") {
    problem.causal = Causal::top_left;
    problem.prefix_len = 2 * tile;
    tiles = 2 + 2 + 3 + 4;
  }
  SECTION("chunks") {
    problem.chunk_size = tile;
    tiles = 4;
  }
  SECTION("blocks, which differ between the heads of a group") {
    problem.heads = 2;
    problem.block_sparsity = BlockSparsity{tile, 0.5};
    tiles = 8 + 8;
  }
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 3);
  const std::int64_t tile_bytes = tile * problem.head_dim * 2;
  const std::int64_t query_tiles = 4 * problem.heads;
  // Looking up the mask takes some sectors too, but fewer than one more tile would.
  CHECK(launches[0].global_bytes_read / tile_bytes <= query_tiles + 2 * tiles + 1);
  const std::int64_t product = tile * tile * problem.head_dim / mma_multiplications;
  CHECK(launches[0].matrix_instructions == 2 * tiles * product);
  // Each warp also multiplies its own 16 rows of dO and O.
  CHECK(launches[1].matrix_instructions == 3 * tiles * product + query_tiles * product / 4);
  CHECK(launches[2].matrix_instructions == 4 * tiles * product);
}

TEST_CASE("backward: the streamed side moves once for each tile of the other") {
  Problem problem = prefill(GENERATE(64, 128));
  problem.seq_len = problem.kv_len = 256;
  problem.pass = Pass::forward_backward;
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 3);
  const std::int64_t tensor = 256 * problem.head_dim * 2;
  const std::int64_t row_terms = problem.seq_len * 16;
  const std::int64_t key_tiles = problem.head_dim == 64 ? 2 : 4;
  check_traffic(launches[1], (3 + 2 * 2) * tensor, tensor + row_terms);
  check_traffic(launches[2], 2 * tensor + key_tiles * (2 * tensor + row_terms), 2 * tensor);
}

TEST_CASE("no fused kernel has a bank conflict in its main loop, and symbols name the backend and the pass") {
  const std::string backend = GENERATE("flash", "efficient");
  Problem problem = prefill(GENERATE(64, 128));
  problem.seq_len = problem.kv_len = 128;
  problem.pass = Pass::forward_backward;
  problem.alibi = GENERATE(false, true);
  const std::vector<Counters> launches = launches_of(backend, problem);
  REQUIRE(launches.size() == 3);
  for (const Counters& launch : launches) {
    INFO(launch.kernel);
    const std::string pass = &launch == launches.data() ? "_forward" : "_backward";
    CHECK(launch.kernel.find(backend + pass) != std::string::npos);
    CHECK(launch.stream == emulated_gpu().stream());
    CHECK(launch.matrix_instructions > 0);
    CHECK(launch.main_loop_bank_conflicts == 0);
  }
}

TEST_CASE("decode: up to 8 queries of a whole head group share each read of K and V") {
  Problem problem = prefill(64);
  problem.heads = 8;
  problem.seq_len = GENERATE(2, 8);
  problem.kv_len = 768;
  problem.causal = Causal::bottom_right;
  const std::vector<Counters> launches = launches_of("flash", problem);
  REQUIRE(launches.size() == 2);
  const std::int64_t rows = launches[0].blocks * problem.heads * problem.seq_len;
  CHECK(launches[0].blocks >= 3);
  check_traffic(launches[0], (rows + 2 * problem.kv_len) * 64 * 2, rows * 64 * 4);
}

TEST_CASE("flash:atomic does five products, and adds to dQ once for each 128 keys") {
  Problem problem = prefill(GENERATE(64, 128));
  problem.seq_len = 64;
  problem.kv_len = 256;
  problem.pass = Pass::forward_backward;
  const std::vector<Counters> launches = launches_of("flash:atomic", problem);
  REQUIRE(launches.size() == 4);
  CHECK(launches[2].matrix_instructions ==
        5 * problem.seq_len * problem.kv_len * problem.head_dim / mma_multiplications);
  CHECK(launches[2].main_loop_bank_conflicts == 0);
  check_backward_traffic(launches[2], problem, 128);
}

TEST_CASE("Hopper forward: Q and the output move once, K and V once for each tile of queries", "[.sm_90]") {
  Problem problem = prefill(128);
  problem.seq_len = problem.kv_len = 256;
  std::int64_t keys = 256 + 256;
  SECTION("dense") {}
  SECTION("causal, in FP8") {
    problem.dtype = DType::float8_e4m3;
    problem.causal = Causal::top_left;
    keys = 128 + 256;
  }
  SECTION("window, at head size 64") {
    problem.head_dim = problem.value_dim = 64;
    problem.seq_len = problem.kv_len = 384;
    problem.causal = Causal::top_left;
    problem.window_left = 64;
    keys = 192 + 256;
  }
  SECTION("ragged, at head size 256") {
    problem.head_dim = problem.value_dim = 256;
    problem.batch = 2;
    problem.seq_len = 128;
    problem.kv_len = 90;
    problem.ragged = Ragged{{128, 128}, {90, 10}};
    keys = 90 + 10;
  }
  const std::vector<Counters> launches = launches_of("flash:hopper", problem);
  REQUIRE(launches.size() == 1);
  const std::int64_t row = problem.head_dim * (problem.dtype == DType::float8_e4m3 ? 1 : 2);
  check_traffic(launches[0], (problem.total_queries() + 2 * keys) * row,
                problem.total_queries() * problem.head_dim * 2);
  CHECK(launches[0].bank_conflicts == 0);
}

TEST_CASE("Hopper decode: 8 queries of a whole head group share each read of K and V", "[.sm_90]") {
  Problem problem = prefill(128);
  problem.heads = 4;
  problem.seq_len = 8;
  problem.kv_len = 512;
  problem.causal = Causal::bottom_right;
  const std::vector<Counters> launches = launches_of("flash:hopper", problem);
  REQUIRE(launches.size() == 2);
  const std::int64_t rows = launches[0].blocks * problem.heads * problem.seq_len;
  CHECK(launches[0].blocks == 2);
  check_traffic(launches[0], (rows + 2 * problem.kv_len) * 128 * 2, rows * 128 * 4);
}

TEST_CASE("Hopper backward: Q, dO and dQ's sums move once for each tile of keys", "[.sm_90]") {
  Problem problem = prefill(GENERATE(64, 96, 128, 192, 256));
  const std::int64_t tile_keys = problem.head_dim > 128 ? 64 : 128;
  problem.seq_len = problem.head_dim == 64 ? 128 : 64;
  problem.kv_len = 2 * tile_keys;
  problem.pass = Pass::forward_backward;
  const std::vector<Counters> launches = launches_of("flash:hopper", problem);
  REQUIRE(launches.size() == 4);
  CHECK(launches[2].kernel.find("flash_hopper_backward") != std::string::npos);
  CHECK(launches[2].bank_conflicts == 0);
  check_backward_traffic(launches[2], problem, tile_keys);
}

TEST_CASE("Hopper: head sizes 96 and 192 multiply no padding, in either pass", "[.sm_90]") {
  using Sizes = std::pair<std::int64_t, std::int64_t>;
  const auto [head_dim, value_dim] = GENERATE(Sizes{96, 96}, Sizes{192, 128}, Sizes{192, 192});
  const auto multiplications = [](const Problem& problem, std::size_t launch) {
    return launches_of("flash:hopper", problem).at(launch).warpgroup_multiplications;
  };
  Problem problem = prefill(head_dim);
  problem.value_dim = value_dim;
  problem.seq_len = 128;
  for (const DType dtype : {DType::float8_e4m3, DType::bfloat16}) {
    problem.dtype = dtype;
    // One whole tile of keys.
    problem.kv_len = value_dim == 192 && dtype == DType::bfloat16 ? 96 : 128;
    CHECK(multiplications(problem, 0) == problem.seq_len * problem.kv_len * (head_dim + value_dim));
  }
  problem.seq_len = 64;
  problem.kv_len = head_dim == 96 ? 128 : 64;
  problem.pass = Pass::forward_backward;
  CHECK(multiplications(problem, 2) == problem.seq_len * problem.kv_len * (3 * head_dim + 2 * value_dim));
}
