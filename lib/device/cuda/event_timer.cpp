#include "device/cuda/event_timer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/call_watch.hpp"
#include "device/cuda/clock_log.hpp"
#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

constexpr double hold_limit_ms = 50;
/// A sample whose hold ran out is taken again. After this many in a row the backend is the cause, not the
/// host.
constexpr int hold_attempts = 3;
/// A graph repeats a short call until it lasts this long, so that the events' resolution does not matter.
constexpr double graph_length_ms = 0.2;
constexpr double most_calls_in_graph = 100;
constexpr std::size_t most_overheads_kept = 10'000;

enum class Hold : std::uint8_t { none, stream, whole_gpu };

class EventTimer final : public Timer {
 public:
  EventTimer(std::unique_ptr<TimedStream> stream, const TimerOptions& options)
      : stream_(std::move(stream)), options_(options) {}

  double time(const Call& call) override {
    if (options_.cuda_graph && !graph_) capture(call);
    const Sample sample = take_with_retries(graph_ ? graph_ : call);
    includes_host_time_ |= !sample.held;
    if (sample.held && overheads_ms_.size() < most_overheads_kept)
      overheads_ms_.push_back(sample.queueing_ms);
    return sample.device_ms / calls_in_graph_;
  }

  bool replay() override {
    if (graph_) graph_();
    return graph_ != nullptr;
  }

  /// A call is cleared by the best of several tries, since noise on the host must not condemn it.
  std::optional<std::string> find_untimed_work(const Call& call) override {
    double left_over_ms = HUGE_VAL;
    for (int attempt = 0; attempt < 5; ++attempt) {
      left_over_ms = std::min(left_over_ms, time_after_stop(call));
      const double call_ms = take_with_retries(call).device_ms;
      stream_->wait_for_all_streams();
      // Waiting for an idle GPU takes some microseconds.
      if (left_over_ms >= 0.05 + 0.02 * call_ms) continue;
      if (call_ms <= 0.1 && !adds_to_empty_events(call))
        return "the call puts no work on the timed stream: it runs on another, or on the host";
      if (!works_before_start(call)) return std::nullopt;
      return "part of its work runs on another stream before the timed one has started; make that stream "
             "wait for an event on the timed one";
    }
    return fmt::format(
        "work is left running on another stream: the GPU was busy for {:.3f} ms after the timed one",
        left_over_ms);
  }

  TimerReport report() override {
    TimerReport report;
    if (includes_host_time_) {
      report.warnings.push_back(
          fmt::format("the samples include launch overhead, because the backend waits for the GPU or takes "
                      "over {} ms to queue its work",
                      hold_limit_ms));
    } else if (!overheads_ms_.empty()) {
      report.figures["launch_overhead_ms"] = median_of(overheads_ms_);
    }
    if (graph_) report.figures["calls_per_sample"] = calls_in_graph_;
    clocks_.add_to(report);
    return report;
  }

 private:
  /// No kernel takes less than a microsecond. That is about one tick of the events' clock, so it takes many
  /// pairs to see.
  bool adds_to_empty_events(const Call& call) {
    std::vector<double> added_ms(20);
    for (double& added : added_ms) {
      added = take_with_retries(call).device_ms;
      stream_->wait_for_all_streams();
      added -= take([] {}, Hold::stream).device_ms;
    }
    return robust_mean(added_ms, 5).centre > 0.0007;
  }

  /// Work that does not wait for the timed stream runs during the hold. With the whole GPU held it cannot, so
  /// the call either waits until the hold runs out, or reads longer.
  bool works_before_start(const Call& call) {
    for (int attempt = 0; attempt < 5; ++attempt) {
      const Sample usual = take_with_retries(call);
      if (!usual.held) return false;  // Then all of the call lies between the events.
      const Sample crowded = take(call, Hold::whole_gpu);
      stream_->wait_for_all_streams();
      if (crowded.held && crowded.device_ms < 1.1 * usual.device_ms + 0.02) return false;
    }
    return true;
  }

  struct Sample {
    double device_ms = 0;
    double queueing_ms = 0;  ///< The host's time in the call.
    bool held = false;       ///< All of the work was queued before the start event fired.
  };

  Sample take(const Call& call, Hold hold) {
    CallWatch::next_call();
    Sample sample;
    if (options_.cache == CacheMode::cold) stream_->flush_cache();
    if (hold == Hold::stream) stream_->hold(hold_limit_ms);
    if (hold == Hold::whole_gpu) stream_->occupy(hold_limit_ms);
    // Otherwise the call's work on another stream could run beside the flush, before the start event.
    if (hold == Hold::none) stream_->wait_for_all_streams();
    try {
      stream_->record_start();
      const double before = stream_->host_ms();
      call();
      sample.queueing_ms = stream_->host_ms() - before;
      stream_->record_stop();
      sample.held = hold != Hold::none && !stream_->has_started();
    } catch (...) {
      stream_->release();
      throw;
    }
    stream_->release();
    clocks_.read_if_due(*stream_);
    sample.device_ms = stream_->wait_for_stop();
    return sample;
  }

  Sample take_with_retries(const Call& call) {
    for (int attempt = 0; holding_ && attempt < hold_attempts; ++attempt) {
      if (const Sample sample = take(call, Hold::stream); sample.held) return sample;
    }
    holding_ = false;
    return take(call, Hold::none);
  }

  /// How long the GPU stays busy after the stop event. Without a flush or a hold, which would hide some of
  /// it.
  double time_after_stop(const Call& call) {
    CallWatch::next_call();
    stream_->wait_for_all_streams();
    stream_->record_start();
    call();
    stream_->record_stop();
    stream_->wait_for_stop();
    const double stopped = stream_->host_ms();
    stream_->wait_for_all_streams();
    return stream_->host_ms() - stopped;
  }

  void capture(const Call& call) {
    // A direct call comes first, so that libraries load and allocate outside the capture.
    const double once_ms = take_with_retries(call).device_ms;
    // Only the first of several calls would find the cache cold.
    if (options_.cache == CacheMode::warm) {
      calls_in_graph_ = static_cast<int>(std::clamp(graph_length_ms / once_ms, 1.0, most_calls_in_graph));
    }
    CallWatch::next_call();
    graph_ = own_capture(calls_in_graph_);
    if (!graph_) {
      graph_ = stream_->capture([&] {
        for (int i = 0; i < calls_in_graph_; ++i) call();
      });
    }
    take(graph_, Hold::none);  // The first launch also uploads the graph.
    holding_ = true;
  }

  std::unique_ptr<TimedStream> stream_;
  TimerOptions options_;
  Call graph_;
  int calls_in_graph_ = 1;
  bool holding_ = true;
  bool includes_host_time_ = false;
  std::vector<double> overheads_ms_;
  ClockLog clocks_;
};

}  // namespace

std::unique_ptr<Timer> make_event_timer(std::unique_ptr<TimedStream> stream, const TimerOptions& options) {
  return std::make_unique<EventTimer>(std::move(stream), options);
}

}  // namespace sdpa
