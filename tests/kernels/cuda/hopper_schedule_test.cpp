// The Hopper kernel's tasks, worked out on the host by the code that the kernel runs.
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <queue>

#include "backends/kernel_params.hpp"
#include "kernels/cuda/fused/passes.hpp"
#include "kernels/cuda/hopper/plan.hpp"

using namespace sdpa;
namespace hopper = kernels::cuda::hopper;

namespace {

constexpr kernels::cuda::Gpu h100_sxm{132, 228 * 1024};

struct Timetable {
  hopper::TileChoice tiles;
  hopper::Schedule schedule;
  bool has_queue;
  std::vector<hopper::Task> tasks;

  explicit Timetable(const Problem& problem) {
    kernels::ForwardParams params{.shape = kernel_shape(problem)};
    std::vector<std::int32_t> q_offsets(problem.batch + 1);
    std::vector<std::int32_t> kv_offsets(problem.batch + 1);
    if (const auto& ragged = problem.ragged) {
      std::inclusive_scan(ragged->seq_lens.begin(), ragged->seq_lens.end(), q_offsets.begin() + 1);
      std::inclusive_scan(ragged->kv_lens.begin(), ragged->kv_lens.end(), kv_offsets.begin() + 1);
    }
    params.q_offsets = q_offsets.data();
    params.kv_offsets = kv_offsets.data();
    tiles = hopper::tile_table[hopper::find_tiles(params.shape, "").value()];
    schedule = hopper::plan_schedule(params.shape, tiles, h100_sxm);
    has_queue = hopper::needs_queue(params.shape, schedule, h100_sxm);
    kernels::cuda::FusedArguments arguments = kernels::cuda::arguments_of({params});
    arguments.splits = kernels::cuda::Divisor::of(schedule.splits);
    for (int index = 0; index < schedule.tasks; ++index)
      tasks.push_back(hopper::task_at(arguments, schedule, index, tiles.keys));
  }

  /// The mean multiprocessor's tiles of keys over the busiest one's, if each tile takes the same time.
  double balance() const {
    std::vector<int> loads(h100_sxm.multiprocessors);
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      const bool is_queued = has_queue && index >= loads.size();
      (is_queued ? *std::ranges::min_element(loads) : loads[index % loads.size()]) +=
          std::max(tasks[index].key_tiles, 0);
    }
    return std::reduce(loads.begin(), loads.end(), 0.0) / h100_sxm.multiprocessors / std::ranges::max(loads);
  }
};

Problem llama(std::int64_t batch, std::int64_t seq_len, std::int64_t kv_len) {
  return {.batch = batch,
          .heads = 32,
          .kv_heads = 8,
          .seq_len = seq_len,
          .kv_len = kv_len,
          .head_dim = 128,
          .value_dim = 128,
          .dtype = DType::bfloat16,
          .causal = Causal::bottom_right};
}

Problem llama(const Ragged& lengths) {
  Problem problem = llama(std::ssize(lengths.seq_lens), std::ranges::max(lengths.seq_lens),
                          std::ranges::max(lengths.kv_lens));
  problem.ragged = lengths;
  return problem;
}

}  // namespace

TEST_CASE("Hopper's tasks take each query of each head through the keys that it sees, once") {
  // The long keys make several sections, of which the last is smaller.
  for (Problem problem :
       {llama(3, 70, 9000), llama(1, 3, 5000), llama({{100, 0, 1, 64, 33}, {20000, 9, 700, 0, 20}})}) {
    problem.heads = 49;
    problem.kv_heads = 7;
    const Timetable table(problem);
    std::vector<std::int64_t> keys(problem.batch * problem.heads * problem.seq_len);
    for (const hopper::Task& task : table.tasks) {
      const std::int64_t seq_len = problem.ragged ? problem.ragged->seq_lens[task.entry] : problem.seq_len;
      for (int row = 0; task.key_tiles > 0 && row < table.schedule.pack.value * table.schedule.queries.value;
           ++row) {
        const int down = row / table.schedule.pack.value;
        if (task.query + down >= seq_len) continue;
        const int begin = std::max(task.key_end - task.key_tiles * table.tiles.keys, 0);
        const std::int64_t head = task.entry * problem.heads + task.head + row % table.schedule.pack.value;
        keys[head * problem.seq_len + task.query + down] +=
            std::max(std::min(task.key_end, task.centre + down + 1) - begin, 0);
      }
    }
    std::int64_t wrong = 0;
    for (std::int64_t index = 0; index < std::ssize(keys); ++index) {
      const std::int64_t entry = index / problem.seq_len / problem.heads;
      const std::int64_t query = index % problem.seq_len;
      const std::int64_t seq_len = problem.ragged ? problem.ragged->seq_lens[entry] : problem.seq_len;
      const std::int64_t kv_len = problem.ragged ? problem.ragged->kv_lens[entry] : problem.kv_len;
      wrong += keys[index] != (query < seq_len ? std::max<std::int64_t>(query + 1 + kv_len - seq_len, 0) : 0);
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("Hopper's multiprocessors get equal shares of causal and of ragged work") {
  CHECK(Timetable(llama(1, 8192, 8192)).balance() > 0.98);
  CHECK(Timetable(llama(8, 2048, 2048)).balance() > 0.98);
  CHECK(Timetable(llama({{300, 6000, 1, 1500, 4000, 77}, {300, 6000, 9000, 1500, 4000, 77}})).balance() >
        0.98);
}

TEST_CASE("Hopper decodes 1 to 8 queries in one tile for each KV head, on nearly all multiprocessors") {
  for (const std::int64_t queries : {1, 2, 4, 8}) {
    for (const std::int64_t batch : {1, 3, 8, 20, 64}) {
      INFO(batch << " sequences of " << queries);
      const Timetable table(llama(batch, queries, 32768));
      CHECK(table.schedule.tasks == batch * 8 * table.schedule.splits);
      CHECK(table.balance() > 0.85);
    }
  }
  CHECK(Timetable(llama({{1, 4, 1, 2}, {100000, 2000, 300, 30000}})).balance() > 0.8);
}

TEST_CASE("Hopper takes shorter tiles where the tall ones would be mostly padding") {
  for (const DType dtype : {DType::float16, DType::float8_e4m3}) {
    const auto rows_for = [&](std::int64_t queries) {
      return Timetable({.seq_len = queries, .kv_len = 8192, .head_dim = 64, .value_dim = 64, .dtype = dtype})
          .tiles.rows;
    };
    CHECK(rows_for(1) == 128);
    CHECK(rows_for(150) == 192);
    CHECK(rows_for(1024) == 128);
    CHECK(rows_for(8192) == 192);
  }
}
