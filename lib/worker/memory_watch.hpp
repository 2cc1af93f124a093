// The memory that a backend really takes, whoever allocates it.
#pragma once

#include "core/device.hpp"

namespace sdpa {

/// The peak during a call, less what is in use once the backend has let go of the case. So what a library
/// loads once for the whole process does not count. On the CPU this is resident memory. On CUDA it is what
/// is still held when the call ends, which includes all that a caching allocator has taken.
class MemoryWatch {
 public:
  explicit MemoryWatch(const Device& device) : device_(device) {}

  void watch(const std::function<void()>& call);
  /// Absent if no call was watched, or the system does not tell.
  std::optional<std::int64_t> peak_over_now() const;

 private:
  const Device& device_;
  std::optional<std::int64_t> peak_;
};

}  // namespace sdpa
