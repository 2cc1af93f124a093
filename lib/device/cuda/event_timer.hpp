// The timing method on CUDA, apart from CUDA's calls, so that a simulated stream can drive it.
#pragma once

#include "core/device.hpp"
#include "device/cuda/nvml.hpp"

namespace sdpa {

/// A stream with a pair of events. Only those that say so wait for the GPU.
class TimedStream {
 public:
  virtual ~TimedStream() = default;

  virtual void flush_cache() = 0;
  /// Later work waits until `release`, or for this long: without a limit, a backend that waits for the
  /// stream would wait for ever.
  virtual void hold(double limit_ms) = 0;
  /// A hold that also keeps the kernels of all other streams from starting. It is in force on return.
  virtual void occupy(double limit_ms) = 0;
  virtual void release() noexcept = 0;
  virtual void record_start() = 0;
  virtual void record_stop() = 0;
  virtual bool has_started() = 0;
  /// Waits for the stop event, and returns the milliseconds since the start event.
  virtual double wait_for_stop() = 0;
  virtual void wait_for_all_streams() = 0;

  /// Records the call's launches without running them, and returns a call that replays them as one graph.
  /// Throws Unsupported if that cannot be done.
  virtual Timer::Call capture(const Timer::Call& call) = 0;

  virtual double host_ms() = 0;
  virtual std::optional<Clocks> read_clocks() = 0;
};

/// Each sample is: flush (if cold), hold, start event, the call, stop event, release, wait.
std::unique_ptr<Timer> make_event_timer(std::unique_ptr<TimedStream> stream, const TimerOptions& options);

}  // namespace sdpa
