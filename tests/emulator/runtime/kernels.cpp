// The runtime's calls that register and launch kernels, most of them made by code that nvcc generates.
#include <cxxabi.h>

#include <deque>

#include "emulator/instructions/decode.hpp"
#include "emulator/runtime/fat_binary.hpp"
#include "emulator/runtime/gpu.hpp"

using namespace sdpa::emulator;

namespace {

struct Binary {
  const void* registered;
  std::optional<Module> module;
};

struct Kernel {
  Binary* binary;
  const char* name;
  std::optional<Program> program;
  std::optional<std::uint64_t> dynamic_shared_limit;
};

struct Configuration {
  dim3 grid, block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

thread_local std::vector<Configuration> configurations;

/// By the address of the host's stub.
std::map<const void*, Kernel>& kernels() {
  static std::map<const void*, Kernel> all;
  return all;
}

std::string readable_name(const Kernel& kernel) {
  char* const demangled = abi::__cxa_demangle(kernel.name, nullptr, nullptr, nullptr);
  std::string name = demangled == nullptr ? kernel.name : demangled;
  std::free(demangled);
  return name;
}

const Program& program_of(Kernel& kernel) {
  std::optional<Module>& module = kernel.binary->module;
  if (!module) module.emplace(find_ptx(kernel.binary->registered).text);
  if (!kernel.program) kernel.program = decode_kernel(*module, kernel.name, gpu().memory);
  return *kernel.program;
}

/// A kernel that cannot be decoded stops the GPU, so that no caller can overlook it.
cudaError_t with_kernel(const void* stub, const std::function<cudaError_t(Kernel&, const Program&)>& use) {
  return runtime_call([&] {
    const auto found = kernels().find(stub);
    if (found == kernels().end()) return cudaErrorInvalidDeviceFunction;
    try {
      program_of(found->second);
    } catch (const Fault& fault) {
      gpu().fault_report = Fault(fault, "in " + readable_name(found->second)).what();
      return gpu().fault = refuse(cudaErrorLaunchFailure, gpu().fault_report);
    }
    return use(found->second, *found->second.program);
  });
}

std::uint64_t dynamic_shared_limit(const Kernel& kernel) {
  return kernel.dynamic_shared_limit.value_or(default_shared_bytes - kernel.program->static_shared_bytes);
}

cudaError_t check_configuration(const Kernel& kernel, const Configuration& given) {
  const auto invalid = [&](cudaError_t code, const std::string& why) {
    return refuse(code, "invalid launch: " + why + ", in " + readable_name(kernel));
  };
  const auto fits = [](dim3 size, dim3 limit) {
    return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
  };
  if (!fits(given.grid, {0x7fffffff, 65535, 65535})) {
    return invalid(cudaErrorInvalidConfiguration,
                   "the grid must be from (1, 1, 1) to (2147483647, 65535, 65535)");
  }
  const std::uint64_t threads = std::uint64_t{given.block.x} * given.block.y * given.block.z;
  if (!fits(given.block, {1024, 1024, 64}) || threads > kernel.program->max_threads) {
    return invalid(cudaErrorInvalidConfiguration, "a block of " + std::to_string(threads) +
                                                      " threads; the limit is " +
                                                      std::to_string(kernel.program->max_threads));
  }
  if (given.shared_bytes > dynamic_shared_limit(kernel)) {
    return invalid(cudaErrorInvalidValue, std::to_string(given.shared_bytes) +
                                              " bytes of shared memory; it has opted in to " +
                                              std::to_string(dynamic_shared_limit(kernel)));
  }
  return cudaSuccess;
}

void run(const Kernel& kernel, const Launch& launch, cudaStream_t stream) try {
  // So that tests can see what the shipped program does after a fault.
  const char* const doomed = std::getenv("SDPA_EMULATED_FAULT");
  if (doomed != nullptr && std::strstr(kernel.name, doomed) != nullptr) {
    throw Fault("planted fault", "SDPA_EMULATED_FAULT is part of the kernel's name");
  }
  gpu().launches.push_back(run_grid(*kernel.program, launch, gpu().memory));
  gpu().launches.back().stream = stream;
} catch (const Fault& fault) {
  throw Fault(fault, "in " + readable_name(kernel));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the names are NVIDIA's.
extern "C" {

void** __cudaRegisterFatBinary(void* registered) {
  static std::deque<Binary> binaries;
  return reinterpret_cast<void**>(&binaries.emplace_back(registered));
}
void __cudaRegisterFunction(void** binary, const char* stub, char*, const char* name, int, uint3*, uint3*,
                            dim3*, dim3*, int*) {
  kernels()[stub] = {reinterpret_cast<Binary*>(binary), name};
}
void __cudaRegisterVar(void**, char*, char*, const char*, int, std::size_t, int, int) {}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes, void* stream) {
  const Configuration top = configurations.back();
  configurations.pop_back();
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return with_kernel(stub, [&](Kernel& kernel, const Program& program) {
    if (const cudaError_t status = check_configuration(kernel, {grid, block, shared_bytes})) return status;
    Launch launch{{grid.x, grid.y, grid.z},
                  {block.x, block.y, block.z},
                  shared_bytes,
                  std::vector<std::byte>(program.parameter_bytes),
                  gpu().allow_uninitialised_shared_reads};
    for (const Program::Parameter& parameter : program.parameters) {
      std::memcpy(&launch.parameters[parameter.offset], *arguments++, parameter.bytes);
    }
    return enqueue(stream, [&kernel, launch, stream] { run(kernel, launch, stream); });
  });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return with_kernel(stub, [&](Kernel& kernel, const Program& program) {
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess;
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value < 0) return cudaErrorInvalidValue;
    const int limit = gpu().model->shared_bytes_with_opt_in - static_cast<int>(program.static_shared_bytes);
    if (value > limit) {
      return refuse(cudaErrorInvalidValue, "invalid launch: " + std::to_string(value) +
                                               " bytes of shared memory; this GPU has " +
                                               std::to_string(limit) + ", in " + readable_name(kernel));
    }
    kernel.dynamic_shared_limit = value;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return with_kernel(stub, [&](Kernel& kernel, const Program& program) {
    *attributes = {};
    attributes->sharedSizeBytes = program.static_shared_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(program.max_threads);
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(dynamic_shared_limit(kernel));
    attributes->ptxVersion = find_ptx(kernel.binary->registered).architecture;
    attributes->binaryVersion = gpu().model->compute_capability;
    return cudaSuccess;
  });
}
