// The driver's calls that describe the GPU and its errors, and its one context.
#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>

#include "emulator/driver/gpu.hpp"

struct CUctx_st {};

namespace sdpa::cu {
namespace {

using emulator::current_context;
using emulator::device_call;
using emulator::gpu;
using enum Result;

CUctx_st primary_context;

Result on_gpu(Gpu handle, const std::function<void()>& effect) {
  return device_call([&] {
    if (handle != 0) return invalid_device;
    effect();
    return success;
  });
}

/// The file whose lock a process must have, where only one at a time may have a context.
const char* exclusive_lock() { return std::getenv("SDPA_EMULATED_EXCLUSIVE"); }

/// It has no clock and no memory bus, so that no speed can be derived from them.
std::map<Attribute, int> attributes(const emulator::Model& model) {
  using enum Attribute;
  return {{compute_capability_major, model.compute_capability / 10},
          {compute_capability_minor, model.compute_capability % 10},
          {multiprocessors, model.multiprocessors},
          {threads_per_block, 1024},
          {threads_per_multiprocessor, model.resident_threads},
          {compute_mode, exclusive_lock() != nullptr ? exclusive_process_mode : 0},
          {warp_size, emulator::warp_size},
          {shared_bytes_per_block, emulator::default_shared_bytes},
          {shared_bytes_with_opt_in, model.shared_bytes_with_opt_in},
          {shared_bytes_per_multiprocessor,
           model.shared_bytes_with_opt_in + (model.compute_capability < 80 ? 0 : 1024)},
          {l2_bytes, 64 * 1024},
          {memory_pools_supported, 1},
          {integrated, 0},
          {ecc_enabled, 0},
          {clock_khz, 0},
          {memory_clock_khz, 0},
          {memory_bus_bits, 0}};
}

struct ErrorText {
  const char* name;
  const char* description;
};

const char* unreadable_setting() {
  if (!gpu().model) return "SDPA_EMULATED_GPU must be 75, 80, 86, 89 or 90";
  if (!gpu().schedule) return "SDPA_EMULATED_SCHEDULE must be forward, backward, random or random:SEED";
  return "SDPA_EMULATED_DRIVER must be from 12.0 to 13.9";
}

Result look_up(Result error, const char* ErrorText::* part, const char** text) {
  const std::map<Result, ErrorText> texts{
      {success, {"CUDA_SUCCESS", "no error"}},
      {invalid_value, {"CUDA_ERROR_INVALID_VALUE", "invalid argument"}},
      {out_of_memory, {"CUDA_ERROR_OUT_OF_MEMORY", "out of memory"}},
      {not_initialized, {"CUDA_ERROR_NOT_INITIALIZED", "cuInit has not been called"}},
      {device_unavailable, {"CUDA_ERROR_DEVICE_UNAVAILABLE", "another process has the GPU"}},
      {no_device, {"CUDA_ERROR_NO_DEVICE", unreadable_setting()}},
      {invalid_device, {"CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"}},
      {invalid_context, {"CUDA_ERROR_INVALID_CONTEXT", "the thread has no current context"}},
      {no_binary_for_gpu, {"CUDA_ERROR_NO_BINARY_FOR_GPU", "the module has no PTX for this GPU"}},
      {unsupported_ptx_version, {"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is newer than the driver"}},
      {invalid_handle, {"CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"}},
      {illegal_state, {"CUDA_ERROR_ILLEGAL_STATE", "not possible in the present state"}},
      {not_found, {"CUDA_ERROR_NOT_FOUND", "the module has no such kernel"}},
      {not_ready, {"CUDA_ERROR_NOT_READY", "the work has not finished"}},
      {launch_failed, {"CUDA_ERROR_LAUNCH_FAILED", gpu().fault_report.c_str()}},
      {not_supported, {"CUDA_ERROR_NOT_SUPPORTED", "the emulator lacks that"}},
      {stream_capture_unsupported,
       {"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not permitted during a capture"}},
      {stream_capture_invalidated, {"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "the capture has failed"}}};
  const auto found = texts.find(error);
  *text = found == texts.end() ? nullptr : found->second.*part;
  return *text == nullptr ? invalid_value : success;
}

}  // namespace

Emulation sdpaEmulation() { return gpu().timed ? Emulation::made_up_clock : Emulation::untimed; }
void sdpaResetEmulator() { emulator::reset(); }
void sdpaAllowMissingProxyFences() { gpu().allowed.missing_proxy_fences = true; }

Result cuGetErrorName(Result error, const char** name) { return look_up(error, &ErrorText::name, name); }
Result cuGetErrorString(Result error, const char** text) {
  return look_up(error, &ErrorText::description, text);
}

Result cuInit(unsigned /*flags*/) {
  const std::scoped_lock lock(gpu().mutex);
  gpu().initialised = gpu().model && gpu().schedule && gpu().driver_version != 0;
  return gpu().initialised ? success : no_device;
}

Result cuDriverGetVersion(int* version) {
  *version = gpu().driver_version;
  return success;
}

Result cuDeviceGetCount(int* count) {
  return on_gpu(0, [&] { *count = 1; });
}
Result cuDeviceGet(Gpu* handle, int index) {
  return on_gpu(index, [&] { *handle = 0; });
}
Result cuDeviceTotalMem_v2(std::size_t* bytes, Gpu handle) {
  return on_gpu(handle, [&] { *bytes = emulator::GlobalMemory::capacity; });
}
Result cuDeviceGetPCIBusId(char* text, int size, Gpu handle) {
  return on_gpu(handle, [&] { std::snprintf(text, size, "emulated"); });
}

Result cuDeviceGetName(char* text, int size, Gpu handle) {
  return on_gpu(handle, [&] {
    std::snprintf(text, size, "Emulated GPU (sm_%d%s)", gpu().model->compute_capability,
                  gpu().timed ? ", made-up clock" : "");
  });
}

Result cuDeviceGetAttribute(int* value, Attribute attribute, Gpu handle) {
  return on_gpu(handle, [&] {
    const auto known = attributes(*gpu().model);
    if (!known.contains(attribute))
      throw emulator::Fault("unknown attribute", std::to_string(static_cast<unsigned>(attribute)));
    *value = known.at(attribute);
  });
}

Result cuDevicePrimaryCtxRetain(Context* context, Gpu handle) {
  static const bool is_taken =
      exclusive_lock() != nullptr &&
      flock(open(exclusive_lock(), O_CREAT | O_CLOEXEC, 0600), LOCK_EX | LOCK_NB) != 0;
  if (is_taken) return device_unavailable;
  return on_gpu(handle, [&] { *context = &primary_context; });
}
Result cuDevicePrimaryCtxRelease_v2(Gpu handle) {
  return on_gpu(handle, [] {});
}
Result cuCtxGetCurrent(Context* context) {
  return on_gpu(0, [&] { *context = current_context(); });
}
Result cuCtxSetCurrent(Context context) {
  return on_gpu(0, [&] { current_context() = context; });
}
Result cuCtxGetDevice(Gpu* handle) {
  return emulator::context_call([&] { return cuDeviceGet(handle, 0); });
}

}  // namespace sdpa::cu
