// The part of the CUDA driver's C interface that we use, restated so that no build needs a toolkit.
// tests/device/cuda/driver_abi_test.cpp holds it to cuda.h.
#pragma once

#include <cstddef>

// NVIDIA's names, so that a handle is also the runtime's: a cu::Stream is a cudaStream_t.
struct CUctx_st;
struct CUstream_st;
struct CUevent_st;
struct CUmod_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphNode_st;
struct CUgraphExec_st;

namespace sdpa::cu {

using Gpu = int;
using Address = unsigned long long;
using Context = CUctx_st*;
using Stream = CUstream_st*;
using Event = CUevent_st*;
using Module = CUmod_st*;
using Function = CUfunc_st*;
using Graph = CUgraph_st*;
using GraphNode = CUgraphNode_st*;
using GraphExecutable = CUgraphExec_st*;

/// The runtime gives these errors the same numbers.
enum class Result : unsigned {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  stub_library = 34,
  device_unavailable = 46,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  ecc_uncorrectable = 214,
  nvlink_uncorrectable = 220,
  unsupported_ptx_version = 222,
  contained = 226,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_timeout = 702,
  context_is_destroyed = 709,
  assertion = 710,
  hardware_stack_error = 714,
  illegal_instruction = 715,
  misaligned_address = 716,
  invalid_address_space = 717,
  invalid_pc = 718,
  launch_failed = 719,
  tensor_memory_leak = 721,
  not_supported = 801,
  mps_client_terminated = 810,
  stream_capture_unsupported = 900,
  stream_capture_invalidated = 901,
  external_device = 911,
  unknown = 999,
};

enum class Attribute : unsigned {
  threads_per_block = 1,
  shared_bytes_per_block = 8,
  warp_size = 10,
  clock_khz = 13,
  multiprocessors = 16,
  integrated = 18,
  compute_mode = 20,
  ecc_enabled = 32,
  memory_clock_khz = 36,
  memory_bus_bits = 37,
  l2_bytes = 38,
  threads_per_multiprocessor = 39,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  shared_bytes_per_multiprocessor = 81,
  shared_bytes_with_opt_in = 97,
  memory_pools_supported = 115,
};

enum class CaptureMode : unsigned { this_thread = 1 };

inline constexpr unsigned stream_blocking = 0, stream_non_blocking = 1;
inline constexpr int exclusive_process_mode = 3;
inline constexpr unsigned event_default = 0;
inline constexpr unsigned host_memory_mapped = 2;

/// Ours, not NVIDIA's: the answer of `sdpaEmulation`, which only the emulator's stand-in driver exports.
enum class Emulation : unsigned { none, untimed, made_up_clock };

}  // namespace sdpa::cu

// X(our name, symbol, parameters...), each returning a Result. All of them are in the driver for CUDA 12.0.
// Where a symbol ends in _v2, the one without is an older function, with 32-bit sizes or other parameters.
#define SDPA_DRIVER_FUNCTIONS(X)                                                                            \
  X(init, cuInit, unsigned)                                                                                 \
  X(get_version, cuDriverGetVersion, int*)                                                                  \
  X(get_error_name, cuGetErrorName, Result, const char**)                                                   \
  X(get_error_string, cuGetErrorString, Result, const char**)                                               \
  X(get_gpu_count, cuDeviceGetCount, int*)                                                                  \
  X(get_gpu, cuDeviceGet, Gpu*, int)                                                                        \
  X(get_name, cuDeviceGetName, char*, int, Gpu)                                                             \
  X(get_attribute, cuDeviceGetAttribute, int*, Attribute, Gpu)                                              \
  X(get_total_memory, cuDeviceTotalMem_v2, std::size_t*, Gpu)                                               \
  X(get_bus_id, cuDeviceGetPCIBusId, char*, int, Gpu)                                                       \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Context*, Gpu)                                        \
  X(release_primary_context, cuDevicePrimaryCtxRelease_v2, Gpu)                                             \
  X(get_current_context, cuCtxGetCurrent, Context*)                                                         \
  X(set_current_context, cuCtxSetCurrent, Context)                                                          \
  X(synchronize_context, cuCtxSynchronize)                                                                  \
  X(get_memory_info, cuMemGetInfo_v2, std::size_t*, std::size_t*)                                           \
  X(allocate, cuMemAlloc_v2, Address*, std::size_t)                                                         \
  X(free, cuMemFree_v2, Address)                                                                            \
  X(allocate_on_stream, cuMemAllocAsync, Address*, std::size_t, Stream)                                     \
  X(free_on_stream, cuMemFreeAsync, Address, Stream)                                                        \
  X(allocate_pinned, cuMemHostAlloc, void**, std::size_t, unsigned)                                         \
  X(map_pinned, cuMemHostGetDevicePointer_v2, Address*, void*, unsigned)                                    \
  X(free_pinned, cuMemFreeHost, void*)                                                                      \
  X(upload, cuMemcpyHtoDAsync_v2, Address, const void*, std::size_t, Stream)                                \
  X(download, cuMemcpyDtoHAsync_v2, void*, Address, std::size_t, Stream)                                    \
  X(fill, cuMemsetD8Async, Address, unsigned char, std::size_t, Stream)                                     \
  X(create_stream, cuStreamCreate, Stream*, unsigned)                                                       \
  X(destroy_stream, cuStreamDestroy_v2, Stream)                                                             \
  X(synchronize_stream, cuStreamSynchronize, Stream)                                                        \
  X(wait_for_event, cuStreamWaitEvent, Stream, Event, unsigned)                                             \
  X(create_event, cuEventCreate, Event*, unsigned)                                                          \
  X(destroy_event, cuEventDestroy_v2, Event)                                                                \
  X(record_event, cuEventRecord, Event, Stream)                                                             \
  X(query_event, cuEventQuery, Event)                                                                       \
  X(synchronize_event, cuEventSynchronize, Event)                                                           \
  X(get_elapsed_time, cuEventElapsedTime, float*, Event, Event)                                             \
  X(begin_capture, cuStreamBeginCapture_v2, Stream, CaptureMode)                                            \
  X(end_capture, cuStreamEndCapture, Stream, Graph*)                                                        \
  X(get_graph_nodes, cuGraphGetNodes, Graph, GraphNode*, std::size_t*)                                      \
  X(destroy_graph, cuGraphDestroy, Graph)                                                                   \
  X(instantiate_graph, cuGraphInstantiateWithFlags, GraphExecutable*, Graph, unsigned long long)            \
  X(launch_graph, cuGraphLaunch, GraphExecutable, Stream)                                                   \
  X(destroy_graph_executable, cuGraphExecDestroy, GraphExecutable)                                          \
  X(load_module, cuModuleLoadData, Module*, const void*)                                                    \
  X(unload_module, cuModuleUnload, Module)                                                                  \
  X(get_function, cuModuleGetFunction, Function*, Module, const char*)                                      \
  X(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    Stream, void**, void**)
