#include "emulator/machine/global_memory.hpp"

#include <cstring>

#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

// Each allocation lies in the middle of a slot of its own, aligned to the 256 bytes that CUDA promises and to
// no more, so that an address tells which allocation it has strayed from.
constexpr std::uint64_t first_slot = std::uint64_t{1} << 60;
constexpr std::uint64_t slot_bytes = std::uint64_t{1} << 36;
constexpr std::uint64_t start_in_slot = slot_bytes / 2 - 256;

std::uint64_t slot_of(std::uint64_t address) { return (address - first_slot) / slot_bytes; }
std::uint64_t offset_of(std::uint64_t address) { return address % slot_bytes - start_in_slot; }

std::string describe(std::uint64_t address, std::uint64_t bytes) {
  return std::to_string(bytes) + " bytes of global memory at offset " +
         std::to_string(static_cast<std::int64_t>(offset_of(address)));
}

}  // namespace

std::uint64_t GlobalMemory::allocate(std::uint64_t bytes) {
  if (bytes > capacity - used_) return 0;
  auto* const storage = static_cast<std::byte*>(std::calloc(2 * bytes + 1, 1));
  if (storage == nullptr) return 0;
  allocations_.push_back({bytes, std::unique_ptr<std::byte, Free>(storage)});
  used_ += bytes;
  return first_slot + (allocations_.size() - 1) * slot_bytes + start_in_slot;
}

bool GlobalMemory::release(std::uint64_t address) {
  const std::uint64_t slot = slot_of(address);
  if (slot >= allocations_.size() || offset_of(address) != 0 || !allocations_[slot].storage) return false;
  used_ -= allocations_[slot].bytes;
  allocations_[slot].storage.reset();
  return true;
}

GlobalMemory::Range GlobalMemory::locate(std::uint64_t address, std::uint64_t bytes) const {
  if (slot_of(address) >= allocations_.size()) {
    throw Fault("out of bounds", "address " + std::to_string(address) + " is not in device memory");
  }
  const Allocation& allocation = allocations_[slot_of(address)];
  const std::uint64_t offset = offset_of(address);
  if (!allocation.storage) throw Fault("out of bounds", describe(address, bytes) + " of a freed allocation");
  if (offset > allocation.bytes || bytes > allocation.bytes - offset) {
    throw Fault("out of bounds",
                describe(address, bytes) + " of an allocation of " + std::to_string(allocation.bytes));
  }
  std::byte* const data = allocation.storage.get() + offset;
  return {data, data + allocation.bytes};
}

const std::byte* GlobalMemory::read(std::uint64_t address, std::uint64_t bytes) const {
  const Range range = locate(address, bytes);
  if (std::memchr(range.written, 0, bytes) != nullptr)
    throw Fault("uninitialised read", describe(address, bytes));
  return range.data;
}

std::byte* GlobalMemory::write(std::uint64_t address, std::uint64_t bytes) {
  const Range range = locate(address, bytes);
  std::memset(range.written, 1, bytes);
  return range.data;
}

void GlobalMemory::copy_to_host(void* target, std::uint64_t address, std::uint64_t bytes) const {
  const Range range = locate(address, bytes);
  for (std::uint64_t i = 0; i < bytes; ++i) {
    static_cast<std::byte*>(target)[i] = range.written[i] == std::byte{0} ? std::byte{0xff} : range.data[i];
  }
}

void GlobalMemory::copy_within(std::uint64_t target, std::uint64_t source, std::uint64_t bytes) {
  const Range from = locate(source, bytes), to = locate(target, bytes);
  std::memmove(to.data, from.data, bytes);
  std::memmove(to.written, from.written, bytes);
}

}  // namespace sdpa::emulator
