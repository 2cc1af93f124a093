// The runtime's calls that describe the GPU and its errors.
#include <cstdio>
#include <utility>

#include "emulator/runtime/gpu.hpp"

using namespace sdpa::emulator;

namespace {

constexpr int l2_bytes = 64 * 1024;

cudaError_t on_device(int index, const std::function<void()>& effect) {
  return runtime_call([&] {
    if (index != 0) return cudaErrorInvalidDevice;
    effect();
    return cudaSuccess;
  });
}

/// It has no clock and no memory bus, so that no speed can be derived from them.
std::map<cudaDeviceAttr, int> attributes(const Model& model) {
  return {{cudaDevAttrComputeCapabilityMajor, model.compute_capability / 10},
          {cudaDevAttrComputeCapabilityMinor, model.compute_capability % 10},
          {cudaDevAttrMultiProcessorCount, model.multiprocessors},
          {cudaDevAttrMaxThreadsPerBlock, 1024},
          {cudaDevAttrMaxSharedMemoryPerBlock, default_shared_bytes},
          {cudaDevAttrMaxSharedMemoryPerBlockOptin, model.shared_bytes_with_opt_in},
          {cudaDevAttrMaxSharedMemoryPerMultiprocessor,
           model.shared_bytes_with_opt_in + (model.compute_capability < 80 ? 0 : 1024)},
          {cudaDevAttrL2CacheSize, l2_bytes},
          {cudaDevAttrMemoryPoolsSupported, 1},
          {cudaDevAttrClockRate, 0},
          {cudaDevAttrMemoryClockRate, 0},
          {cudaDevAttrGlobalMemoryBusWidth, 0}};
}

struct ErrorText {
  const char* name;
  const char* description;
};

ErrorText text_of(cudaError_t error) {
  static const std::map<cudaError_t, ErrorText> texts{
      {cudaSuccess, {"cudaSuccess", "no error"}},
      {cudaErrorInvalidValue, {"cudaErrorInvalidValue", "invalid argument"}},
      {cudaErrorMemoryAllocation, {"cudaErrorMemoryAllocation", "out of memory"}},
      {cudaErrorInvalidConfiguration, {"cudaErrorInvalidConfiguration", "invalid configuration argument"}},
      {cudaErrorInvalidDevice, {"cudaErrorInvalidDevice", "invalid device ordinal"}},
      {cudaErrorNoDevice, {"cudaErrorNoDevice", "SDPA_EMULATED_GPU must be 75, 80, 86, 89 or 90"}},
      {cudaErrorStreamCaptureUnsupported,
       {"cudaErrorStreamCaptureUnsupported", "not permitted during a capture"}},
      {cudaErrorStreamCaptureInvalidated, {"cudaErrorStreamCaptureInvalidated", "the capture has failed"}}};
  if (error == cudaErrorLaunchFailure) return {"cudaErrorLaunchFailure", gpu().fault_report.c_str()};
  const auto found = texts.find(error);
  return found != texts.end() ? found->second : ErrorText{"cudaErrorUnknown", "a call was misused"};
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  return on_device(0, [&] { *count = 1; });
}
cudaError_t cudaGetDevice(int* index) {
  return on_device(0, [&] { *index = 0; });
}
cudaError_t cudaSetDevice(int index) {
  return on_device(index, [] {});
}
cudaError_t cudaRuntimeGetVersion(int* version) {
  return on_device(0, [&] { *version = CUDART_VERSION; });
}
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int index) {
  return on_device(index, [&] { std::snprintf(text, size, "emulated"); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  return on_device(index, [&] {
    static const auto known = attributes(*gpu().model);
    if (!known.contains(attribute)) throw Fault("unknown attribute", std::to_string(attribute));
    *value = known.at(attribute);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  return on_device(index, [&] {
    const Model& model = *gpu().model;
    *properties = {};
    // The program knows that it is emulated by the first two words.
    std::snprintf(properties->name, sizeof properties->name, "Emulated GPU (sm_%d)",
                  model.compute_capability);
    properties->major = model.compute_capability / 10;
    properties->minor = model.compute_capability % 10;
    properties->multiProcessorCount = model.multiprocessors;
    properties->totalGlobalMem = GlobalMemory::capacity;
    properties->l2CacheSize = l2_bytes;
    properties->sharedMemPerBlock = default_shared_bytes;
    properties->sharedMemPerBlockOptin = model.shared_bytes_with_opt_in;
  });
}

cudaError_t cudaPeekAtLastError() { return gpu().fault != cudaSuccess ? gpu().fault : last_error(); }

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error() = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }
