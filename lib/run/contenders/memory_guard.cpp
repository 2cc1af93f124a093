#include "run/contenders/memory_guard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/host.hpp"
#include "support/resident_memory.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// Faster than any process gets new pages.
constexpr double bytes_per_ms = 2e7;
constexpr std::int64_t most_reserve = std::int64_t{256} << 20;
/// A ceiling may be set at any time, and is then not missed for long.
constexpr double longest_interval_ms = 50;

}  // namespace

std::optional<std::string> MemoryGuard::look() {
  if (patience_ms() > 0) return std::nullopt;
  since_look_ = {};
  const std::int64_t ceiling = watch_.memory_ceiling();
  const std::int64_t below_ceiling = ceiling == 0 ? INT64_MAX : ceiling - resident_memory(worker_).now;
  if (below_ceiling < 0 && watch_.memory_ceiling() == ceiling)
    return "it passed the memory limit, and was stopped";

  const std::int64_t free = free_machine_memory();
  if (!first_free_) first_free_ = free;
  const std::int64_t reserve = std::min(most_reserve, *first_free_ / 8);
  if (free < reserve)
    return fmt::format("it was stopped with {} of the machine's memory left",
                       format_bytes(static_cast<double>(free)));
  interval_ms_ = std::max(least_interval_ms,
                          static_cast<double>(std::min(below_ceiling, free - reserve)) / bytes_per_ms);
  if (has_limit_) interval_ms_ = std::min(interval_ms_, longest_interval_ms);
  return std::nullopt;
}

}  // namespace sdpa
