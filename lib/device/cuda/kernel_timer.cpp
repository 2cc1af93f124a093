#include "device/cuda/kernel_timer.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/call_watch.hpp"
#include "core/kernel_tally.hpp"
#include "device/cuda/clock_log.hpp"

namespace sdpa {
namespace {

double milliseconds(std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-6; }

/// Every stream is waited for and seen, so no work can be left untimed.
class KernelTimer final : public Timer {
 public:
  KernelTimer(std::unique_ptr<TimedStream> stream, OpenTrace open_trace, const TimerOptions& options)
      : stream_(std::move(stream)), open_trace_(std::move(open_trace)), options_(options) {
    // Only tried here: tracing would slow the first call, in which libraries compile and tune.
    open_trace_();
  }

  double time(const Call& call) override {
    if (!trace_) trace_ = open_trace_();
    if (options_.cuda_graph && !graph_) capture(call);
    std::vector<Activity> activities = trace(graph_ ? graph_ : call);
    if (activities.empty()) {
      throw std::runtime_error(
          "CUPTI saw no work on the GPU in a call: it runs on the host, or another profiler takes the "
          "records");
    }
    std::ranges::sort(activities, {}, &Activity::start_ns);
    std::vector<KernelTime> kernels;
    std::uint64_t busy_ns = 0, counted_until = 0;
    for (auto& [name, start, end] : activities) {
      kernels.push_back({std::move(name), 1, milliseconds(end - start)});
      if (end > counted_until) busy_ns += end - std::max(start, counted_until);
      counted_until = std::max(counted_until, end);
    }
    kernels_.add(kernels, 1);
    return milliseconds(busy_ns);
  }

  bool replay() override {
    if (graph_) graph_();
    return graph_ != nullptr;
  }

  TimerReport report() override {
    TimerReport report{.kernels = std::exchange(kernels_, {}).means()};
    if (graph_) report.figures["calls_per_sample"] = 1;
    clocks_.add_to(report);
    return report;
  }

 private:
  std::vector<Activity> trace(const Call& call) {
    CallWatch::next_call();
    if (options_.cache == CacheMode::cold) stream_->flush_cache();
    stream_->wait_for_all_streams();
    trace_->take();  // The flush, and whatever has run since the last sample.
    call();
    clocks_.read_if_due(*stream_);
    stream_->wait_for_all_streams();
    return trace_->take();
  }

  void capture(const Call& call) {
    trace(call);  // So that libraries load and allocate outside the capture.
    CallWatch::next_call();
    graph_ = own_capture(1);
    if (!graph_) graph_ = stream_->capture(call);
    trace(graph_);  // The first launch also uploads the graph.
  }

  std::unique_ptr<TimedStream> stream_;
  OpenTrace open_trace_;
  TimerOptions options_;
  std::shared_ptr<ActivityTrace> trace_;
  Call graph_;
  KernelTally kernels_;
  ClockLog clocks_;
};

}  // namespace

std::unique_ptr<Timer> make_kernel_timer(std::unique_ptr<TimedStream> stream, OpenTrace open_trace,
                                         const TimerOptions& options) {
  return std::make_unique<KernelTimer>(std::move(stream), std::move(open_trace), options);
}

}  // namespace sdpa
