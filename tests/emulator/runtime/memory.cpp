// The runtime's calls that allocate, fill and copy.
#include "emulator/runtime/gpu.hpp"

using namespace sdpa::emulator;

namespace {

std::uint64_t address_of(const void* pointer) { return std::bit_cast<std::uint64_t>(pointer); }
bool on_device(const void* pointer) { return GlobalMemory::is_device_address(address_of(pointer)); }

/// The device's address of each block of host memory that it can read.
std::map<void*, void*> mapped;

void copy(void* target, const void* source, std::size_t bytes) {
  GlobalMemory& memory = gpu().memory;
  if (on_device(source) && on_device(target))
    return memory.copy_within(address_of(target), address_of(source), bytes);
  if (on_device(source)) return memory.copy_to_host(target, address_of(source), bytes);
  std::memcpy(on_device(target) ? memory.write(address_of(target), bytes) : target, source, bytes);
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return runtime_call([&] {
    *pointer = std::bit_cast<void*>(gpu().memory.allocate(bytes));
    return *pointer == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call([&] {
    if (pointer == nullptr || gpu().memory.release(address_of(pointer))) return cudaSuccess;
    return refuse(cudaErrorInvalidValue, "cudaFree of something that is not allocated");
  });
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t) {
  return cudaMalloc(pointer, bytes);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return runtime_call([&] {
    void* device = nullptr;
    if (const cudaError_t status = cudaMalloc(&device, bytes)) return status;
    *pointer = gpu().memory.write(address_of(device), bytes);
    mapped[*pointer] = device;
    return cudaSuccess;
  });
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  return runtime_call([&] {
    if (!mapped.contains(host)) return cudaErrorInvalidValue;
    *device = mapped[host];
    return cudaSuccess;
  });
}

cudaError_t cudaFreeHost(void* host) {
  return runtime_call([&] {
    return mapped.contains(host) ? cudaFree(mapped.extract(host).mapped()) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call([&] {
    *total = GlobalMemory::capacity;
    *free = *total - gpu().memory.used();
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call([&] {
    if (bytes == 0) return cudaSuccess;
    const int direction = (on_device(source) ? 2 : 0) + (on_device(target) ? 1 : 0);
    if (kind != cudaMemcpyDefault && kind != direction) {
      return refuse(cudaErrorInvalidValue, "a copy's pointers do not match its direction");
    }
    return enqueue(stream, [=] { copy(target, source, bytes); });
  });
}

cudaError_t cudaMemsetAsync(void* target, int byte, std::size_t bytes, cudaStream_t stream) {
  return runtime_call([&] {
    if (bytes == 0) return cudaSuccess;
    return enqueue(stream, [=] { std::memset(gpu().memory.write(address_of(target), bytes), byte, bytes); });
  });
}

cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t status = cudaMemcpyAsync(target, source, bytes, kind, nullptr);
  return status != cudaSuccess ? status : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemset(void* target, int byte, std::size_t bytes) {
  return cudaMemsetAsync(target, byte, bytes, nullptr);
}
