#include "device/devices.hpp"

#include "device/cpu_device.hpp"
#include "device/cuda/cuda_device.hpp"

namespace sdpa {

std::unique_ptr<Device> open_device(DeviceId id, ThreadPool& host_threads, std::optional<void*> stream) {
  if (id.kind == DeviceKind::cuda) return open_cuda_device(id.index, host_threads, stream);
  return open_cpu_device(host_threads);
}

}  // namespace sdpa
