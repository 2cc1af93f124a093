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
  void launch_on_another_stream(double milliseconds) override { enqueue("other", milliseconds, true); }
  void wait_for_stream() override { now_ = std::max(now_, ends().timed); }
  void wait_for_other_stream() override { now_ = std::max(now_, ends().other); }
  void join_other_stream() override { enqueue("order", 0); }
  void fork_other_stream() override { enqueue("order", 0, true); }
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
    bool on_other_stream;
    std::optional<double> released{};  ///< A hold's length is its limit.
    double end = 0;
  };

  struct Ends {
    double timed = 0, other = 0;
  };

  void enqueue(const std::string& name, double length, bool on_other_stream = false);
  /// As far as is known now: a hold that has not been released runs to its limit.
  Ends ends();
  std::deque<Work> take_queue();
  Work& last(const std::string& name);

  double now_ = 0;
  Ends earlier_ends_;
  std::deque<Work> queue_;
  std::optional<double> captured_ms_;
};

}  // namespace sdpa::test
