// Holds a backend to --memory-limit on the CPU, whoever allocates for it.
#pragma once

#include <functional>

#include "core/call_watch.hpp"
#include "support/errors.hpp"

namespace sdpa {

/// The backend may still hold the memory, so its worker is replaced.
struct OverMemoryLimit : OutOfMemory {
  using OutOfMemory::OutOfMemory;
};

/// Only what the process takes during the backend's calls counts, so not an interpreter and its libraries,
/// and not the reference.
class MemoryBudget {
 public:
  /// A limit that is below the tensors' size, or beyond any machine's, is none.
  MemoryBudget(CallWatch& watch, std::int64_t limit, double tensor_bytes)
      : watch_(watch), limit_(limit), tensor_bytes_(static_cast<std::int64_t>(tensor_bytes)) {}

  /// Throws OverMemoryLimit if the calls take too much. Meanwhile the supervisor ends a worker that does.
  void spend(const std::function<void()>& calls);
  /// For memory that was measured in another way.
  void check(std::int64_t bytes) const;

 private:
  bool binds() const { return limit_ >= tensor_bytes_ && limit_ < std::int64_t{1} << 60; }

  CallWatch& watch_;
  std::int64_t limit_;
  std::int64_t tensor_bytes_;
  std::int64_t held_ = 0;  ///< From earlier calls.
};

}  // namespace sdpa
