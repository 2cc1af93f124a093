#include "device/cuda/check.hpp"

#include <algorithm>
#include <array>

#include "core/errors.hpp"

namespace sdpa {
namespace {

/// After these the process cannot use CUDA again.
constexpr std::array lasting_errors{
    cudaErrorIllegalAddress,      cudaErrorLaunchTimeout,       cudaErrorAssert,
    cudaErrorHardwareStackError,  cudaErrorIllegalInstruction,  cudaErrorMisalignedAddress,
    cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,           cudaErrorLaunchFailure,
    cudaErrorECCUncorrectable,    cudaErrorNvlinkUncorrectable, cudaErrorExternalDevice,
    cudaErrorMpsClientTerminated, cudaErrorContextIsDestroyed,  cudaErrorUnknown,
    cudaErrorContained,           cudaErrorTensorMemoryLeak,
};

}  // namespace

std::string describe(cudaError_t status) {
  return std::string(cudaGetErrorString(status)) + " (" + cudaGetErrorName(status) + ")";
}

void check_cuda(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  discard(status);  // Or the next launch would be blamed for it.
  const std::string message = "CUDA failed while " + std::string(doing) + ": " + describe(status);
  if (std::ranges::count(lasting_errors, status) != 0) throw DeviceFault(message);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

int device_attribute(cudaDeviceAttr attribute, int index) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, attribute, index), "reading the GPU's attributes");
  return value;
}

}  // namespace sdpa
