// What a trial relies on in both timers.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/call_watch.hpp"
#include "simulated_gpu.hpp"
#include "support/stopwatch.hpp"

using namespace sdpa;

namespace {

struct Timers {
  test::SimulatedGpu gpu;
  const Timer::Call call = [this] { gpu.launch(1); };
};

}  // namespace

TEST_CASE_METHOD(Timers, "the timeout starts again with each call, however many a timer makes at once") {
  const TimerKind kind = GENERATE(TimerKind::events, TimerKind::cupti);
  const bool graph = GENERATE(false, true);
  const auto timer = gpu.make_timer({CacheMode::cold, graph, kind});
  CallWatch watch;
  Stopwatch since_last;
  int calls = 0;
  gpu.on_work = [&] {
    const double watched_ms = 1e3 * watch.seconds_in_call();
    CHECK(watched_ms > 0);
    CHECK(watched_ms <= since_last.milliseconds());
    for (const Stopwatch busy; busy.milliseconds() < 1;) continue;
    since_last = {};
    gpu.delay_host(++calls < 3 ? 200 : 0);  // So that samples are taken again.
  };
  const CallWatch::Call watched(watch);
  timer->time(call);
  timer->time(call);
  timer->find_untimed_work(call);
  CHECK(calls >= 2);
}

TEST_CASE_METHOD(Timers, "a replay launches the graph that was timed, if there is one") {
  const TimerKind kind = GENERATE(TimerKind::events, TimerKind::cupti);
  for (const bool graph : {false, true}) {
    const auto timer = gpu.make_timer({CacheMode::cold, graph, kind});
    timer->time(call);
    gpu.log.clear();
    CHECK(timer->replay() == graph);
    CHECK(gpu.log == (graph ? std::vector<std::string>{"graph"} : std::vector<std::string>{}));
  }
}

TEST_CASE_METHOD(Timers, "only CUPTI reports kernels: those since its last report") {
  const auto events = gpu.make_timer({});
  events->time(call);
  CHECK_FALSE(events->report().kernels);

  const auto timer = gpu.make_timer({.kind = TimerKind::cupti});
  timer->time([&] { gpu.launch(50); });
  timer->report();
  timer->time(call);
  timer->time([&] {
    call();
    gpu.launch_on_another_stream(4);
  });
  CHECK(timer->report().kernels == std::vector<KernelTime>{{"run", 1, 1}, {"other", 0.5, 2}});
  CHECK_THROWS_WITH(timer->time([] {}), Catch::Matchers::ContainsSubstring("saw no work on the GPU"));
}

TEST_CASE("a tick of the events' clock, or an outlier, is not taken for work on the timed stream") {
  sdpa::test::SimulatedGpu gpu;
  int reading = 0;
  gpu.event_error_ms = [&] { return ++reading == 2 ? 0.02 : (reading % 3 == 0 ? 0.001024 : 0); };
  const auto timer = gpu.make_timer({});
  CHECK(timer->find_untimed_work([&] {
    gpu.launch_on_another_stream(1);
    gpu.wait_for_other_stream();
  }));
  CHECK_FALSE(timer->find_untimed_work([&] { gpu.launch(0.0015); }));
}
