#pragma once

#include <cstdint>

#include "device/cuda/driver.hpp"

namespace sdpa {

/// The timer's two kernels, compiled by the driver for the current context. They must outlive their launches.
class TimingKernels {
 public:
  TimingKernels();

  /// Keeps the stream busy until the word at `released`, which the host sets, is not zero; or for `limit_ns`.
  void hold(cu::Address released, std::uint64_t limit_ns, cu::Stream stream) const;
  /// The same with that many threads, for leaving no room to the kernels of other streams.
  void occupy(int threads, cu::Address released, std::uint64_t limit_ns, cu::Stream stream) const;
  /// Pulls a buffer of zeros through L2.
  void flush_cache(cu::Address zeros, std::int64_t bytes, cu::Stream stream) const;

 private:
  cu::Owned<cu::Module, &cu::Driver::unload_module> module_;
  cu::Function hold_ = nullptr, flush_ = nullptr;
};

}  // namespace sdpa
