// Watches a worker's memory from outside, so that a backend that takes too much costs a row and not the
// machine.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/call_watch.hpp"
#include "support/stopwatch.hpp"

namespace sdpa {

/// For one request. A request that is answered within a few milliseconds costs nothing.
class MemoryGuard {
 public:
  MemoryGuard(pid_t worker, const CallWatch& watch, bool has_limit)
      : worker_(std::to_string(worker)), watch_(watch), has_limit_(has_limit) {}

  /// How long the worker can be left alone.
  double patience_ms() const { return std::max(0.0, interval_ms_ - since_look_.milliseconds()); }
  /// Why the worker must be ended, if it must.
  std::optional<std::string> look();

 private:
  static constexpr double least_interval_ms = 10;

  std::string worker_;
  const CallWatch& watch_;
  bool has_limit_;
  Stopwatch since_look_;
  double interval_ms_ = least_interval_ms;
  std::optional<std::int64_t> first_free_;
};

}  // namespace sdpa
