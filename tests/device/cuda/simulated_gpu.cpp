#include "simulated_gpu.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sdpa::test {
namespace {

Activity activity(const std::string& name, double end_ms, double length_ms) {
  const auto nanoseconds = [](double milliseconds) {
    return static_cast<std::uint64_t>(std::llround(1e6 * milliseconds));
  };
  return {name, nanoseconds(end_ms) - nanoseconds(length_ms), nanoseconds(end_ms)};
}

}  // namespace

class SimulatedGpu::Stream final : public TimedStream {
 public:
  explicit Stream(SimulatedGpu& gpu) : gpu_(gpu) {}

  void flush_cache() override { gpu_.enqueue("flush", flush_ms); }
  void hold(double limit_ms) override { gpu_.enqueue("hold", limit_ms); }
  void occupy(double limit_ms) override {
    wait_for_all_streams();
    gpu_.enqueue("occupy", limit_ms);
  }
  void release() noexcept override {
    gpu_.log.emplace_back("release");
    for (Work& work : gpu_.queue_) {
      if ((work.name == "hold" || work.name == "occupy") && !work.released) work.released = gpu_.now_;
    }
  }
  void record_start() override { gpu_.enqueue("start", 0); }
  void record_stop() override { gpu_.enqueue("stop", 0); }
  bool has_started() override { return gpu_.last("start").end <= gpu_.now_; }

  double wait_for_stop() override {
    gpu_.log.emplace_back("wait");
    gpu_.wait_for_stream();
    const double elapsed = gpu_.last("stop").end - gpu_.last("start").end;
    gpu_.take_queue();
    return elapsed + gpu_.event_error_ms();
  }

  void wait_for_all_streams() override {
    gpu_.wait_for_stream();
    gpu_.wait_for_other_stream();
    gpu_.delay_host(queueing_ms);
  }

  Timer::Call capture(const Timer::Call& call) override {
    gpu_.captured_ms_ = 0;
    call();
    return [&gpu = gpu_, length = *std::exchange(gpu_.captured_ms_, std::nullopt)] {
      gpu.on_work();
      gpu.enqueue("graph", length);
    };
  }

  double host_ms() override { return gpu_.now_; }
  std::optional<Clocks> read_clocks() override { return gpu_.clocks; }

 private:
  SimulatedGpu& gpu_;
};

class SimulatedGpu::Trace final : public ActivityTrace {
 public:
  explicit Trace(SimulatedGpu& gpu) : gpu_(gpu) {}

  /// Nothing until all has ended, and then the other stream's first.
  std::vector<Activity> take() override {
    std::vector<Activity> activities;
    if (const Ends ends = gpu_.ends(); std::max(ends.timed, ends.other) > gpu_.now_) return activities;
    for (const Work& work : gpu_.take_queue())
      activities.insert(work.on_other_stream ? activities.begin() : activities.end(),
                        activity(work.name, work.end, work.length));
    return activities;
  }

 private:
  SimulatedGpu& gpu_;
};

std::unique_ptr<Timer> SimulatedGpu::make_timer(const TimerOptions& options) {
  if (options.kind == TimerKind::cupti) {
    return make_kernel_timer(
        std::make_unique<Stream>(*this), [this] { return std::make_shared<Trace>(*this); }, options);
  }
  return make_event_timer(std::make_unique<Stream>(*this), options);
}

void SimulatedGpu::launch(double milliseconds) {
  on_work();
  if (!captured_ms_) return enqueue("run", milliseconds);
  *captured_ms_ += milliseconds;
}

void SimulatedGpu::enqueue(const std::string& name, double length, bool on_other_stream) {
  now_ += queueing_ms;
  if (!on_other_stream) log.push_back(name);
  queue_.push_back({name, now_, length, on_other_stream});
}

SimulatedGpu::Ends SimulatedGpu::ends() {
  Ends ends = earlier_ends_;
  double occupied_until = 0;
  for (Work& work : queue_) {
    double& own = work.on_other_stream ? ends.other : ends.timed;
    double start = std::max({own, work.queued, occupied_until});
    if (work.name == "order") start = std::max({start, ends.timed, ends.other});
    own = work.end = std::clamp(work.released.value_or(start + work.length), start, start + work.length);
    if (work.name == "occupy") occupied_until = own;
  }
  return ends;
}

std::deque<SimulatedGpu::Work> SimulatedGpu::take_queue() {
  earlier_ends_ = ends();
  return std::exchange(queue_, {});
}

SimulatedGpu::Work& SimulatedGpu::last(const std::string& name) {
  ends();
  return *std::find_if(queue_.rbegin(), queue_.rend(), [&](const Work& work) { return work.name == name; });
}

std::unique_ptr<Rig> make_rig() { return std::make_unique<SimulatedGpu>(); }

}  // namespace sdpa::test
