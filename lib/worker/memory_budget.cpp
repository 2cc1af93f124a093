#include "worker/memory_budget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "support/errors.hpp"
#include "support/resident_memory.hpp"

namespace sdpa {
namespace {

/// For what a library sets up at its first call, such as threads and their heaps.
constexpr std::int64_t start_up_allowance = std::int64_t{32} << 20;

}  // namespace

void MemoryBudget::check(std::int64_t bytes) const {
  if (!binds() || tensor_bytes_ + bytes <= limit_ + start_up_allowance) return;
  throw OverMemoryLimit(fmt::format(
      "it took {} beside {} of tensors, and the memory limit is {}", format_bytes(static_cast<double>(bytes)),
      format_bytes(static_cast<double>(tensor_bytes_)), format_bytes(static_cast<double>(limit_))));
}

void MemoryBudget::spend(const std::function<void()>& calls) {
  if (!binds()) return calls();
  const bool has_peak = restart_resident_peak();
  const std::int64_t before = resident_memory().now;
  const std::unique_ptr<CallWatch, void (*)(CallWatch*)> lifting(
      &watch_, [](CallWatch* watch) { watch->set_memory_ceiling(0); });
  watch_.set_memory_ceiling(before - held_ + limit_ - tensor_bytes_ + start_up_allowance);
  calls();
  const ResidentMemory after = resident_memory();
  check(held_ + (has_peak ? after.peak : after.now) - before);
  held_ = std::max<std::int64_t>(0, held_ + after.now - before);
}

}  // namespace sdpa
