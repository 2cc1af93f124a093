// Our restatement of the driver's interface, against the toolkit's headers.
#include <cuda.h>
#include <driver_types.h>

#include <catch2/catch_test_macros.hpp>
#include <string_view>

#include "emulator/driver/api.hpp"

using namespace sdpa::cu;

namespace {

/// NVIDIA's type for each of ours.
template <class Ours>
struct Theirs : std::type_identity<Ours> {};
template <>
struct Theirs<Result> : std::type_identity<CUresult> {};
template <>
struct Theirs<Attribute> : std::type_identity<CUdevice_attribute> {};
template <>
struct Theirs<FunctionAttribute> : std::type_identity<CUfunction_attribute> {};
template <>
struct Theirs<CaptureMode> : std::type_identity<CUstreamCaptureMode> {};
template <class... Parameters>
struct Theirs<Result(Parameters...)> : std::type_identity<CUresult(typename Theirs<Parameters>::type...)> {};

template <class Ours>
bool same(Ours ours, typename Theirs<Ours>::type theirs) {
  return sizeof ours == sizeof theirs && static_cast<unsigned>(ours) == static_cast<unsigned>(theirs);
}

bool same(Result ours, CUresult driver, cudaError_t runtime) {
  return same(ours, driver) && static_cast<unsigned>(ours) == static_cast<unsigned>(runtime);
}

}  // namespace

#define SDPA_TEXT(symbol) #symbol

TEST_CASE("each of the driver's functions has cuda.h's parameters, and the symbol that cuda.h would link") {
  // cuda.h renames a function with a macro once it has a newer version. The one that we keep on purpose has
  // its newer version only from CUDA 12.8 on.
#define SDPA_CHECK(name, symbol, ...)                                           \
  CHECK(std::is_same_v<Theirs<Result(__VA_ARGS__)>::type, decltype(::symbol)>); \
  CHECK((std::string_view(#symbol) == SDPA_TEXT(symbol) ||                      \
         std::string_view(#symbol) == "cuEventElapsedTime"));
  SDPA_DRIVER_FUNCTIONS(SDPA_CHECK)
  SDPA_PLUGIN_DRIVER_FUNCTIONS(SDPA_CHECK)
}

TEST_CASE("the driver's errors have cuda.h's numbers, and the runtime's") {
  using enum Result;
  CHECK(same(success, CUDA_SUCCESS, cudaSuccess));
  CHECK(same(invalid_value, CUDA_ERROR_INVALID_VALUE, cudaErrorInvalidValue));
  CHECK(same(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation));
  CHECK(same(not_initialized, CUDA_ERROR_NOT_INITIALIZED, cudaErrorInitializationError));
  CHECK(same(stub_library, CUDA_ERROR_STUB_LIBRARY, cudaErrorStubLibrary));
  CHECK(same(no_device, CUDA_ERROR_NO_DEVICE, cudaErrorNoDevice));
  CHECK(same(invalid_device, CUDA_ERROR_INVALID_DEVICE, cudaErrorInvalidDevice));
  CHECK(same(invalid_context, CUDA_ERROR_INVALID_CONTEXT, cudaErrorDeviceUninitialized));
  CHECK(same(no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU, cudaErrorNoKernelImageForDevice));
  CHECK(same(ecc_uncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE, cudaErrorECCUncorrectable));
  CHECK(same(nvlink_uncorrectable, CUDA_ERROR_NVLINK_UNCORRECTABLE, cudaErrorNvlinkUncorrectable));
  CHECK(same(unsupported_ptx_version, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, cudaErrorUnsupportedPtxVersion));
  CHECK(same(invalid_handle, CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidResourceHandle));
  CHECK(same(illegal_state, CUDA_ERROR_ILLEGAL_STATE, cudaErrorIllegalState));
  CHECK(same(not_found, CUDA_ERROR_NOT_FOUND, cudaErrorSymbolNotFound));
  CHECK(same(not_ready, CUDA_ERROR_NOT_READY, cudaErrorNotReady));
  CHECK(same(illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS, cudaErrorIllegalAddress));
  CHECK(same(launch_timeout, CUDA_ERROR_LAUNCH_TIMEOUT, cudaErrorLaunchTimeout));
  CHECK(same(context_is_destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED, cudaErrorContextIsDestroyed));
  CHECK(same(assertion, CUDA_ERROR_ASSERT, cudaErrorAssert));
  CHECK(same(hardware_stack_error, CUDA_ERROR_HARDWARE_STACK_ERROR, cudaErrorHardwareStackError));
  CHECK(same(illegal_instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, cudaErrorIllegalInstruction));
  CHECK(same(misaligned_address, CUDA_ERROR_MISALIGNED_ADDRESS, cudaErrorMisalignedAddress));
  CHECK(same(invalid_address_space, CUDA_ERROR_INVALID_ADDRESS_SPACE, cudaErrorInvalidAddressSpace));
  CHECK(same(invalid_pc, CUDA_ERROR_INVALID_PC, cudaErrorInvalidPc));
  CHECK(same(launch_failed, CUDA_ERROR_LAUNCH_FAILED, cudaErrorLaunchFailure));
  CHECK(same(not_supported, CUDA_ERROR_NOT_SUPPORTED, cudaErrorNotSupported));
  CHECK(same(mps_client_terminated, CUDA_ERROR_MPS_CLIENT_TERMINATED, cudaErrorMpsClientTerminated));
  CHECK(same(stream_capture_unsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
             cudaErrorStreamCaptureUnsupported));
  CHECK(same(stream_capture_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
             cudaErrorStreamCaptureInvalidated));
  CHECK(same(external_device, CUDA_ERROR_EXTERNAL_DEVICE, cudaErrorExternalDevice));
  CHECK(same(unknown, CUDA_ERROR_UNKNOWN, cudaErrorUnknown));
#if CUDA_VERSION >= 12080
  CHECK(same(contained, CUDA_ERROR_CONTAINED, cudaErrorContained));
  CHECK(same(tensor_memory_leak, CUDA_ERROR_TENSOR_MEMORY_LEAK, cudaErrorTensorMemoryLeak));
#endif
}

TEST_CASE("the driver's attributes and flags have cuda.h's numbers") {
  CHECK(same(Attribute::threads_per_block, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  CHECK(same(Attribute::shared_bytes_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK));
  CHECK(same(Attribute::warp_size, CU_DEVICE_ATTRIBUTE_WARP_SIZE));
  CHECK(same(Attribute::clock_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
  CHECK(same(Attribute::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  CHECK(same(Attribute::threads_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
  CHECK(same(Attribute::compute_mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE));
  CHECK(same(exclusive_process_mode, CU_COMPUTEMODE_EXCLUSIVE_PROCESS));
  CHECK(same(Result::device_unavailable, CUDA_ERROR_DEVICE_UNAVAILABLE, cudaErrorDevicesUnavailable));
  CHECK(same(Attribute::integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED));
  CHECK(same(Attribute::ecc_enabled, CU_DEVICE_ATTRIBUTE_ECC_ENABLED));
  CHECK(same(Attribute::memory_clock_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
  CHECK(same(Attribute::memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
  CHECK(same(Attribute::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
  CHECK(same(Attribute::compute_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  CHECK(same(Attribute::compute_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  CHECK(same(Attribute::shared_bytes_per_multiprocessor,
             CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
  CHECK(same(Attribute::shared_bytes_with_opt_in, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  CHECK(same(Attribute::memory_pools_supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
  CHECK(same(FunctionAttribute::threads_per_block, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  CHECK(same(FunctionAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
  CHECK(same(FunctionAttribute::local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
  CHECK(same(FunctionAttribute::ptx_architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION));
  CHECK(same(FunctionAttribute::binary_architecture, CU_FUNC_ATTRIBUTE_BINARY_VERSION));
  CHECK(same(FunctionAttribute::dynamic_shared_limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  CHECK(same(FunctionAttribute::shared_carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT));
  CHECK(same(CaptureMode::this_thread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  CHECK(same(stream_blocking, CU_STREAM_DEFAULT));
  CHECK(same(stream_non_blocking, CU_STREAM_NON_BLOCKING));
  CHECK(same(event_default, CU_EVENT_DEFAULT));
  CHECK(same(host_memory_mapped, CU_MEMHOSTALLOC_DEVICEMAP));
}
