// Known ways to get a GPU's time wrong. They run on a simulated stream, and under scripts/gpu-check on a real
// one.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "device/cuda/any_gpu/rig.hpp"
#include "support/errors.hpp"

using namespace sdpa;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

namespace {

struct Timed {
  std::unique_ptr<test::Rig> rig = test::make_rig();
  TimerReport report;

  double median_ms(const TimerOptions& options, const Timer::Call& call) {
    const auto timer = rig->make_timer(options);
    std::vector<double> samples(21);
    for (double& sample : samples) sample = timer->time(call);
    report = timer->report();
    std::ranges::sort(samples);
    return samples[10];
  }

  double median_by_cupti_ms(TimerOptions options, const Timer::Call& call) try {
    options.kind = TimerKind::cupti;
    return median_ms(options, call);
  } catch (const InputError& error) {
    SKIP(error.what());
    throw;
  }

  std::string untimed_work(const Timer::Call& call) const {
    return rig->make_timer({CacheMode::cold})->find_untimed_work(call).value_or("none");
  }

  bool warned_of(const std::string& text) const {
    return std::ranges::any_of(
        report.warnings, [&](const std::string& warning) { return warning.find(text) != warning.npos; });
  }
};

}  // namespace

TEST_CASE_METHOD(Timed, "work that ends 20 ms after the call returns reads 20 ms") {
  CHECK_THAT(median_ms({}, [&] { rig->launch(20); }), WithinAbs(20, rig->slack_ms()));
  CHECK(report.figures.at("launch_overhead_ms") < 1);
}

TEST_CASE_METHOD(Timed, "an empty kernel reads the same with a cold cache as with a warm one") {
  const auto empty = [&] { rig->launch(0); };
  CHECK_THAT(median_ms({CacheMode::cold}, empty),
             WithinAbs(median_ms({CacheMode::warm}, empty), rig->slack_ms() / 2));
}

TEST_CASE_METHOD(Timed, "host delay stays out of the sample, and is reported beside it") {
  const double prompt_ms = median_ms({}, [&] { rig->launch(0.1); });
  for (const double delay_ms : {0.05, 5.0}) {
    const double delayed_ms = median_ms({}, [&] {
      rig->delay_host(delay_ms);
      rig->launch(0.1);
    });
    CHECK_THAT(delayed_ms, WithinAbs(prompt_ms, rig->slack_ms() / 2));
    CHECK_THAT(report.figures.at("launch_overhead_ms"), WithinAbs(delay_ms + 0.025, 0.025));
    CHECK_FALSE(warned_of("launch overhead"));
  }
}

TEST_CASE_METHOD(Timed, "a backend that waits for the stream is timed without a hold, and with a warning") {
  const double milliseconds = median_ms({}, [&] {
    rig->launch(1);
    rig->wait_for_stream();
  });
  CHECK_THAT(milliseconds, WithinAbs(1.1, 0.1));
  CHECK(warned_of("the samples include launch overhead"));
  CHECK_FALSE(report.figures.contains("launch_overhead_ms"));
}

TEST_CASE_METHOD(Timed, "work on another stream is found, whether or not the call waits for it") {
  CHECK(untimed_work([&] { rig->launch(0.002); }) == "none");
  CHECK(untimed_work([&] { rig->launch(5); }) == "none");
  CHECK_THAT(untimed_work([&] {
               rig->launch(0.01);
               rig->launch_on_another_stream(1);
             }),
             ContainsSubstring("left running on another stream"));
  CHECK_THAT(untimed_work([&] {
               rig->launch_on_another_stream(1);
               rig->wait_for_other_stream();
             }),
             ContainsSubstring("no work on the timed stream"));
}

TEST_CASE_METHOD(Timed,
                 "a part on another stream is found if it can start before the timed one, and else timed") {
  const auto split = [&](bool forks, bool host_waits) {
    return [=, this] {
      if (forks) rig->fork_other_stream();
      rig->launch_on_another_stream(1);
      if (host_waits) rig->wait_for_other_stream();
      if (!host_waits) rig->delay_host(2);
      rig->join_other_stream();
      rig->launch(0.5);
    };
  };
  for (const bool host_waits : {false, true}) {
    CHECK_THAT(untimed_work(split(false, host_waits)), ContainsSubstring("before the timed one has started"));
    CHECK(untimed_work(split(true, host_waits)) == "none");
    CHECK_THAT(median_ms({CacheMode::cold}, split(true, host_waits)), WithinAbs(1.55, 0.06));
  }
  CHECK(untimed_work([&] {
          rig->delay_host(2);
          rig->launch(0.5);
        }) == "none");
}

TEST_CASE_METHOD(Timed, "a graph repeats a short call, unless the cache must be cold") {
  const auto call = [&] { rig->launch(0.01); };
  CHECK_THAT(median_ms({CacheMode::warm, true}, call), WithinAbs(0.01, rig->slack_ms() / 2));
  CHECK(report.figures.at("calls_per_sample") >= 5);
  CHECK_THAT(median_ms({CacheMode::cold, true}, call), WithinAbs(0.01, rig->slack_ms()));
  CHECK(report.figures.at("calls_per_sample") == 1);
}

TEST_CASE_METHOD(Timed, "a call that throws leaves the timer usable") {
  const auto timer = rig->make_timer({});
  CHECK_THROWS_AS(timer->time([] { throw OutOfMemory("planted"); }), OutOfMemory);
  rig->wait_for_stream();
  CHECK_THAT(timer->time([&] { rig->launch(1); }), WithinAbs(1, 0.1));
}

TEST_CASE_METHOD(Timed, "CUPTI gives the kernels' own time, without the flush or the gaps between them") {
  for (const bool graph : {false, true}) {
    const double milliseconds = median_by_cupti_ms({CacheMode::cold, graph}, [&] {
      rig->launch(0.25);
      rig->delay_host(2);
      rig->launch(0.5);
    });
    CHECK_THAT(milliseconds, WithinAbs(0.75, rig->slack_ms()));
    REQUIRE(report.kernels.value().size() == 1);
    CHECK_THAT(report.kernels->front().ms_per_call, WithinAbs(0.75, 2 * rig->slack_ms()));
    if (!graph) CHECK(report.kernels->front().launches == 2);
  }
}

TEST_CASE_METHOD(Timed, "CUPTI sees every stream, and counts an overlap once") {
  const double milliseconds = median_by_cupti_ms({}, [&] {
    rig->launch_on_another_stream(5);
    rig->launch(1);
  });
  CHECK_THAT(milliseconds, WithinAbs(5, rig->slack_ms()));
  double sum_ms = 0;
  for (const KernelTime& kernel : report.kernels.value()) sum_ms += kernel.ms_per_call;
  CHECK_THAT(sum_ms, WithinAbs(6, 2 * rig->slack_ms()));
}
