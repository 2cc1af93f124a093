#include <algorithm>

#include "device/cuda/timing_kernels.hpp"

namespace sdpa {
namespace {

__device__ std::uint64_t nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void timer_hold(const volatile unsigned* released, std::uint64_t limit_ns) {
  const std::uint64_t start = nanoseconds();
  while (*released == 0 && nanoseconds() - start < limit_ns) {
  }
}

/// Reads, because writing would leave dirty lines for the timed call to write back.
__global__ void timer_cache_flush(uint4* zeros, std::int64_t count) {
  unsigned seen = 0;
  const std::int64_t threads = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) {
    const uint4 words = __ldcg(zeros + i);
    seen |= words.x | words.y | words.z | words.w;
  }
  if (seen != 0) zeros->x = seen;  // Never, but the compiler must keep the loads.
}

}  // namespace

cudaError_t launch_hold(const unsigned* released, std::uint64_t limit_ns, cudaStream_t stream) {
  void* arguments[] = {static_cast<void*>(&released), &limit_ns};
  return cudaLaunchKernel(timer_hold, 1, 1, arguments, 0, stream);
}

cudaError_t launch_cache_flush(void* zeros, std::int64_t bytes, cudaStream_t stream) {
  constexpr unsigned threads = 256;
  auto count = bytes / static_cast<std::int64_t>(sizeof(uint4));
  const auto blocks = static_cast<unsigned>(std::clamp<std::int64_t>(count / threads / 4, 1, 4096));
  void* arguments[] = {static_cast<void*>(&zeros), &count};
  return cudaLaunchKernel(timer_cache_flush, blocks, threads, arguments, 0, stream);
}

}  // namespace sdpa
