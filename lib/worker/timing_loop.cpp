#include "worker/timing_loop.hpp"

#include "support/stopwatch.hpp"
#include "worker/control.hpp"
#include "worker/profiler_range.hpp"

namespace sdpa {
namespace {

/// Other backends have had the caches and the cores since the last repetition. A call longer than the second
/// figure does not feel that.
constexpr double rewarm_ms = 2;
constexpr double longest_rewarmed_call_ms = 250;

}  // namespace

double TimingLoop::time_one() {
  ++calls_made_;
  return calls_.time();
}

double TimingLoop::warm_up() {
  const ProfilerRange phase("warm-up");
  const Stopwatch all;
  sample_cost_ms_ = *row_.timing->first_call_ms;
  std::int64_t calls = 0;
  for (; calls < settings_.warmup || all.milliseconds() < settings_.warmup_ms; ++calls) time_one();
  if (calls > 0) sample_cost_ms_ = all.milliseconds() / static_cast<double>(calls);
  return sample_cost_ms_;
}

std::vector<double> TimingLoop::sample(std::int64_t iterations) {
  std::vector<double> samples(static_cast<std::size_t>(iterations));
  if (settings_.warmup > 0 && sample_cost_ms_ < longest_rewarmed_call_ms) {
    const ProfilerRange phase("warm-up");
    for (const Stopwatch rewarming; rewarming.milliseconds() < rewarm_ms;) time_one();
  }
  const bool sees_kernels = settings_.timer.kind == TimerKind::cupti;
  if (sees_kernels) calls_.timer()->report();  // Drops the warm-up's kernels.
  const Stopwatch sampling;
  {
    const ProfilerRange phase("samples");
    for (double& sample : samples) sample = time_one();
  }
  if (sees_kernels) {
    kernels_.add(calls_.timer()->report().kernels.value(), iterations);
    row_.kernels = kernels_.means();
  }
  if (settings_.times_control && calls_.device().id().kind == DeviceKind::cpu) {
    row_.timing->control_ms.clear();
    if (const auto control = time_control(calls_.threads(), sampling.milliseconds()))
      row_.timing->control_ms.push_back(*control);
  }
  samples_.insert(samples_.end(), samples.begin(), samples.end());
  return samples;
}

void TimingLoop::report() {
  TimerReport report = calls_.timer()->report();
  row_.timing->figures.merge(report.figures);
  row_.warnings.insert(row_.warnings.end(), report.warnings.begin(), report.warnings.end());
}

}  // namespace sdpa
