// The one timing loop, for every backend and device.
#pragma once

#include "core/kernel_tally.hpp"
#include "worker/kernel_calls.hpp"

namespace sdpa {

class TimingLoop {
 public:
  /// What it measures beside the samples goes into `row`, whose `timing` has the time of the first call.
  TimingLoop(KernelCalls& calls, const TrialSettings& settings, Row& row)
      : calls_(calls), settings_(settings), row_(row) {}

  /// Returns the wall time that one sample costs, in milliseconds.
  double warm_up();
  /// One repetition, in milliseconds.
  std::vector<double> sample(std::int64_t iterations);
  /// Adds the timer's own figures and warnings to the row.
  void report();

  double sample_cost_ms() const { return sample_cost_ms_; }
  /// Of all repetitions, in order.
  const std::vector<double>& samples() const { return samples_; }
  /// With the untimed ones.
  std::int64_t calls_made() const { return calls_made_; }

 private:
  double time_one();

  KernelCalls& calls_;
  const TrialSettings& settings_;
  Row& row_;
  KernelTally kernels_;
  std::vector<double> samples_;
  double sample_cost_ms_ = 0;
  std::int64_t calls_made_ = 0;
};

}  // namespace sdpa
