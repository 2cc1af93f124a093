#include "device/cuda/clock_log.hpp"

#include <fmt/format.h>

#include "support/statistics/statistics.hpp"
#include "support/text.hpp"

namespace sdpa {

void ClockLog::read_if_due(TimedStream& stream) {
  constexpr double period_ms = 20;
  if (stream.host_ms() < next_reading_ms_) return;
  if (const auto clocks = stream.read_clocks()) {
    sm_mhz_.push_back(clocks->sm_mhz);
    if (clocks->memory_mhz) memory_mhz_.push_back(*clocks->memory_mhz);
    throttled_ += clocks->throttled_by.empty() ? 0 : 1;
    causes_.insert(clocks->throttled_by.begin(), clocks->throttled_by.end());
  }
  next_reading_ms_ = stream.host_ms() + period_ms;
}

void ClockLog::add_to(TimerReport& report) const {
  if (sm_mhz_.empty()) return;
  report.figures["sm_clock_mhz"] = median_of(sm_mhz_);
  if (!memory_mhz_.empty()) report.figures["memory_clock_mhz"] = median_of(memory_mhz_);
  report.figures["throttled_fraction"] = throttled_ / static_cast<double>(sm_mhz_.size());
  if (throttled_ > 0) {
    report.warnings.push_back(fmt::format("the GPU was throttled by {} in {} of {} readings",
                                          join({causes_.begin(), causes_.end()}, " and "), throttled_,
                                          sm_mhz_.size()));
  }
  const double low = quantile_of(sm_mhz_, 0.1), high = quantile_of(sm_mhz_, 0.9);
  if (low < 0.95 * high)
    report.warnings.push_back(
        fmt::format("the GPU's clock drifted between {:.0f} and {:.0f} MHz", low, high));
}

}  // namespace sdpa
