#pragma once

#include <string>

namespace sdpa {

/// An NVTX range on this thread, for Nsight Systems and Nsight Compute. Without a profiler it does nothing.
class [[nodiscard]] ProfilerRange {
 public:
  explicit ProfilerRange(const std::string& name);
  ~ProfilerRange();
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace sdpa
