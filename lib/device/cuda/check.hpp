#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <string_view>

namespace sdpa {

/// "out of memory (cudaErrorMemoryAllocation)".
std::string describe(cudaError_t status);

/// Throws DeviceFault for an error that outlasts the call, OutOfMemory, or else a std::runtime_error.
/// `doing` completes "CUDA failed while ...".
void check_cuda(cudaError_t status, std::string_view doing);

/// For clean-up, which cannot throw. A fault is not lost, since every later call reports it.
inline void discard(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const { discard(destroy(handle)); }
};

/// Owns a handle such as a cudaEvent_t.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

int device_attribute(cudaDeviceAttr attribute, int index);

}  // namespace sdpa
