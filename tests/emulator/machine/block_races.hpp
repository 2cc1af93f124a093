#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

namespace sdpa::emulator {

/// Blocks run one after another here and in any order on a GPU. So within a launch, a byte of global memory
/// that one block writes must be touched by no other, except atomically.
class BlockRaces {
 public:
  void start_block() { ++block_; }

  /// These throw a Fault. The access must be aligned.
  void read(std::uint64_t address, int bytes);
  /// Blocks may race to store the value that is there already.
  void write(std::uint64_t address, int bytes, bool same_value);

 private:
  static constexpr std::uint64_t page_bytes = 256;
  /// The first block to have done so, counted from 1. That is enough, since no block runs again after
  /// another.
  struct Users {
    std::uint32_t reader, writer;
  };
  using Page = std::array<Users, page_bytes>;

  Users* users_of(std::uint64_t address);
  void check(std::uint32_t user, const char* what) const;

  std::uint32_t block_ = 0;
  std::unordered_map<std::uint64_t, Page> pages_;
  std::pair<std::uint64_t, Page*> last_{};
};

}  // namespace sdpa::emulator
