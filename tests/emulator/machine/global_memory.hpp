#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace sdpa::emulator {

/// Device memory that knows which bytes have been written. Its addresses are not the host's, so that neither
/// side can use the other's pointers, and are never used twice, so that a stale one is caught.
class GlobalMemory {
 public:
  static constexpr std::uint64_t capacity = std::uint64_t{16} << 30;

  /// Zero if there is no room. Pages that are never touched cost the host nothing.
  std::uint64_t allocate(std::uint64_t bytes);
  /// False if that is not the start of an allocation.
  bool release(std::uint64_t address);
  std::uint64_t used() const { return used_; }
  static bool is_device_address(std::uint64_t address) { return address >> 60 == 1; }

  /// These throw a Fault unless one allocation holds all of the bytes.
  const std::byte* read(std::uint64_t address, std::uint64_t bytes) const;
  std::byte* write(std::uint64_t address, std::uint64_t bytes);
  /// Copies may move bytes that were never written. They reach the host as 0xff, a NaN in every type.
  void copy_to_host(void* target, std::uint64_t address, std::uint64_t bytes) const;
  void copy_within(std::uint64_t target, std::uint64_t source, std::uint64_t bytes);

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  struct Allocation {
    std::uint64_t bytes = 0;
    std::unique_ptr<std::byte, Free> storage;  ///< The data, then a flag for each of its bytes.
  };
  struct Range {
    std::byte* data;
    std::byte* written;
  };

  Range locate(std::uint64_t address, std::uint64_t bytes) const;

  std::vector<Allocation> allocations_;
  std::uint64_t used_ = 0;
};

}  // namespace sdpa::emulator
