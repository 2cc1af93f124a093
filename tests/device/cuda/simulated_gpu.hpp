#pragma once

#include <deque>

#include "device/cuda/any_gpu/rig.hpp"
#include "device/cuda/kernel_timer.hpp"

namespace sdpa::test {

/// A host clock and two streams. Queueing takes the host a little time; a stream starts each piece of work
/// when it has been queued and the one before has ended.
class SimulatedGpu final : public Rig {
 public:
  static constexpr double queueing_ms = 0.004, flush_ms = 0.08;

  std::unique_ptr<Timer> make_timer(const TimerOptions& options) override;
  void launch(double milliseconds) override;
  void launch_on_another_stream(double milliseconds) override;
  void wait_for_stream() override { now_ = std::max(now_, end_of_queue()); }
  void wait_for_other_stream() override { now_ = std::max(now_, other_stream_ends_); }
  void delay_host(double milliseconds) override { now_ += milliseconds; }
  double slack_ms() const override { return 1e-9; }

  double now() const { return now_; }

  std::vector<std::string> log;  ///< The names of what was queued, and "release" and "wait".
  std::optional<Clocks> clocks;
  std::function<double()> event_error_ms = [] { return 0.0; };
  std::function<void()> on_work = [] {};  ///< As a kernel or a graph is queued.

 private:
  class Stream;
  class Trace;
  struct Work {
    std::string name;
    double queued, length;
    std::optional<double> released{};  ///< A hold's length is its limit.
    double end = 0;
  };

  void enqueue(const std::string& name, double length);
  /// As far as is known now: a hold that has not been released runs to its limit.
  double end_of_queue();
  Work& last(const std::string& name);

  double now_ = 0, other_stream_ends_ = 0;
  std::deque<Work> queue_;
  std::optional<double> captured_ms_;
  std::vector<Activity> other_stream_;
};

}  // namespace sdpa::test
