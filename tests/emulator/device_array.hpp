#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace sdpa::emulator {

/// Device memory for tests of the emulator itself.
template <class T>
class DeviceArray {
 public:
  /// Uninitialised.
  explicit DeviceArray(std::size_t count) : count_(count) {
    void* memory = nullptr;
    require(cudaMalloc(&memory, count * sizeof(T)));
    memory_.reset(static_cast<T*>(memory), cudaFree);
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    require(cudaMemcpy(data(), values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }

  T* data() const { return memory_.get(); }

  /// Throws the emulator's report if a kernel has faulted.
  std::vector<T> download() const {
    std::vector<T> values(count_);
    require(cudaMemcpy(values.data(), data(), count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  static void require(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
  }

  std::size_t count_;
  std::shared_ptr<T> memory_;
};

}  // namespace sdpa::emulator
