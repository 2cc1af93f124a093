#include "worker/control.hpp"

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <thread>

#include "support/stopwatch.hpp"

using namespace sdpa;

TEST_CASE("the control workload is not timed beside a backend's spinning threads") {
  ThreadPool threads(2);
  std::atomic<bool> spun = false;
  {
    const std::jthread brief([&] {
      for (const Stopwatch watch; watch.milliseconds() < 100;) continue;
      spun = true;
    });
    CHECK(time_control(threads, 0).has_value());
    CHECK(spun);
  }
  const std::jthread endless([](const std::stop_token& token) {
    while (!token.stop_requested()) continue;
  });
  CHECK(!time_control(threads, 0).has_value());
}
