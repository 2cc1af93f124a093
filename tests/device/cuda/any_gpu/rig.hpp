#pragma once

#include "core/device.hpp"

namespace sdpa::test {

/// What a backend can do to a timer, on a simulated GPU or a real one.
class Rig {
 public:
  virtual ~Rig() = default;

  virtual std::unique_ptr<Timer> make_timer(const TimerOptions& options) = 0;
  /// Queues a kernel that lasts this long.
  virtual void launch(double milliseconds) = 0;
  virtual void launch_on_another_stream(double milliseconds) = 0;
  virtual void wait_for_stream() = 0;
  virtual void wait_for_other_stream() = 0;
  /// The timed stream waits for what the other has now, and the host goes on.
  virtual void join_other_stream() = 0;
  /// The other stream waits for what the timed one has now.
  virtual void fork_other_stream() = 0;
  virtual void delay_host(double milliseconds) = 0;
  /// What the events may add to a kernel's time.
  virtual double slack_ms() const = 0;
};

/// Each executable defines it.
std::unique_ptr<Rig> make_rig();

}  // namespace sdpa::test
