// What the stand-in libcuda.so.1 exports: all that the program uses, and what a plugin needs besides.
#pragma once

#include "device/cuda/driver_abi.hpp"

namespace sdpa::cu {

enum class FunctionAttribute : unsigned {
  threads_per_block = 0,
  static_shared_bytes = 1,
  local_bytes = 3,
  ptx_architecture = 5,
  binary_architecture = 6,
  dynamic_shared_limit = 8,
  shared_carveout = 9,
};

#define SDPA_PLUGIN_DRIVER_FUNCTIONS(X)                            \
  X(, cuCtxGetDevice, Gpu*)                                        \
  X(, cuMemcpyHtoD_v2, Address, const void*, std::size_t)          \
  X(, cuMemcpyDtoH_v2, void*, Address, std::size_t)                \
  X(, cuMemcpyDtoDAsync_v2, Address, Address, std::size_t, Stream) \
  X(, cuStreamQuery, Stream)                                       \
  X(, cuFuncGetAttribute, int*, FunctionAttribute, Function)       \
  X(, cuFuncSetAttribute, Function, FunctionAttribute, int)

// A test that includes cuda.h has NVIDIA's own declarations.
#ifndef CUDA_VERSION
#define SDPA_DECLARE(name, symbol, ...) extern "C" Result symbol(__VA_ARGS__);
SDPA_DRIVER_FUNCTIONS(SDPA_DECLARE)
SDPA_PLUGIN_DRIVER_FUNCTIONS(SDPA_DECLARE)
#undef SDPA_DECLARE
extern "C" Result cuTensorMapEncodeTiled(void* target, unsigned type, unsigned rank, void* address,
                                         const std::uint64_t* sizes, const std::uint64_t* strides,
                                         const unsigned* box, const unsigned* steps, unsigned interleave,
                                         unsigned swizzle, unsigned l2_promotion, unsigned fill);
#endif

extern "C" Emulation sdpaEmulation();
/// For ctypes: `emulator::reset`, and one check off until then.
extern "C" void sdpaResetEmulator();
extern "C" void sdpaAllowMissingProxyFences();

}  // namespace sdpa::cu
