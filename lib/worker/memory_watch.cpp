#include "worker/memory_watch.hpp"

#include <malloc.h>

#include <algorithm>

#include "support/resident_memory.hpp"

namespace sdpa {
namespace {

/// Memory that is freed and still resident is given back first.
bool restart_peak() {
  malloc_trim(0);
  return restart_resident_peak();
}

}  // namespace

void MemoryWatch::watch(const std::function<void()>& call) {
  const bool on_cpu = device_.id().kind == DeviceKind::cpu;
  const bool can_tell = !on_cpu || restart_peak();
  call();
  if (can_tell) peak_ = on_cpu ? resident_memory().peak : -device_.free_memory();
}

std::optional<std::int64_t> MemoryWatch::peak_over_now() const {
  if (!peak_) return std::nullopt;
  if (device_.id().kind != DeviceKind::cpu) return std::max<std::int64_t>(0, *peak_ + device_.free_memory());
  restart_peak();
  return std::max<std::int64_t>(0, *peak_ - resident_memory().peak);
}

}  // namespace sdpa
