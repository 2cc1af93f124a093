#include <sched.h>

#include <array>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <thread>

#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/thread_pool.hpp"

using namespace sdpa;

TEST_CASE("normal numbers are the same whether they are drawn in pairs or in bulk") {
  for (const std::size_t count : {0, 1, 2, 127, 128, 129, 1001}) {
    Random in_pairs(count), in_bulk(count);
    std::vector<double> expected, drawn(count);
    while (expected.size() < count) {
      const auto [first, second] = in_pairs.normals();
      expected.insert(expected.end(), {first, second});
    }
    expected.resize(count);
    in_bulk.fill_with_normals(drawn);
    CHECK(drawn == expected);
    CHECK(in_bulk.next() == in_pairs.next());
  }
}

TEST_CASE("the pool runs each task once, and passes on an exception", "[threads]") {
  ThreadPool pool(3);
  for (int round = 0; round < 200; ++round) {
    // Plain memory, so that ThreadSanitizer sees whether the pool orders it.
    std::array<std::int64_t, 3> sums{};
    pool.run(round, [&](std::int64_t task, int thread) { sums.at(thread) += task + 1; });
    REQUIRE(sums[0] + sums[1] + sums[2] == round * (round + 1) / 2);
    if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  CHECK_THROWS_AS(pool.run(9, [](std::int64_t /*task*/, int /*thread*/) { throw OutOfMemory("full"); }),
                  OutOfMemory);
}

TEST_CASE("a thread that moves off its caller's processor is not left pinned", "[threads]") {
  const auto allowed = [] {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : -1;
  };
  const int processors = allowed();
  // With more threads than processors, some must start on the caller's.
  ThreadPool pool(2 * processors + 1);
  std::atomic<int> pinned = 0;
  for (int round = 0; round < 20; ++round) {
    pool.run(pool.size(), [&](std::int64_t /*task*/, int /*thread*/) {
      pinned += allowed() != processors ? 1 : 0;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
  }
  CHECK(pinned == 0);
}

TEST_CASE("text is made safe for a terminal, and near misses get a guess") {
  CHECK(printable("a\x1b[2J\xc3\xa9\xff") == "a\\x1b[2J\xc3\xa9\\xff");
  CHECK(suggest("seqlen", {"batch", "seq_len"}) == "Did you mean \"seq_len\"? Accepted: batch, seq_len");
  CHECK(suggest("colour", {"batch", "seq_len"}) == "Accepted: batch, seq_len");
}
