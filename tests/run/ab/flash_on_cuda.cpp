#include <cuda_runtime_api.h>

#include "flash_on_device.hpp"
#include "kernels/cuda/kernels.hpp"

namespace sdpa::test {
namespace {

/// A query that fails leaves the least value, and the launch then reports the cause.
kernels::cuda::Gpu gpu_of(const SdpaContext& context) {
  kernels::cuda::Gpu gpu{1, 1};
  cudaDeviceGetAttribute(&gpu.multiprocessors, cudaDevAttrMultiProcessorCount, context.device.device_id);
  cudaDeviceGetAttribute(&gpu.shared_bytes_per_multiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor,
                         context.device.device_id);
  return gpu;
}

}  // namespace

std::uint64_t flash_features() { return SDPA_CUDA; }

std::int64_t flash_workspace(const kernels::Shape& shape, const SdpaContext& context) {
  return kernels::cuda::flash().forward_workspace(shape, gpu_of(context));
}

void flash_forward(const kernels::ForwardParams& params, void* workspace, const SdpaContext& context) {
  kernels::cuda::flash().forward(params, workspace, gpu_of(context), context.stream);
}

}  // namespace sdpa::test
