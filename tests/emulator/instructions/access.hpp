#pragma once

#include "emulator/instructions/lanewise.hpp"

namespace sdpa::emulator {

/// Where the generic address space shows another space. Global addresses are generic as they are.
constexpr u64 window_of(Space space) {
  return space <= Space::global ? 0 : u64{2} << 60 | static_cast<u64>(space) << 40;
}

void check_alignment(u64 address, u64 alignment);
/// For `warp.lane`, of an instruction that takes only shared memory.
u64 shared_address(const Warp& warp, const Address& address, int alignment);

u64 load_bits(const std::byte* data, int bytes);
/// What an atomic operation leaves in memory. Only "cas" has a `replacement`.
u64 combine(Token operation, Type type, Space space, u64 old, u64 value, u64 replacement);

/// One memory instruction's addresses, for a warp. It checks their alignment and keeps the counters.
class Access {
 public:
  Access(Warp& warp, const Address& address, Mask lanes, int bytes);

  /// These serve `warp.lane`.
  const std::byte* read(int bytes);
  void write(const std::byte* data);
  std::byte* update_atomically();

  u64 address(int lane) const { return addresses_[lane]; }
  Space space(int lane) const { return spaces_[lane]; }

 private:
  std::byte* local() const;
  void count_global(int bytes, std::int64_t& total_bytes, std::int64_t& total_sectors);

  Warp& warp_;
  int bytes_;
  Lanes<u64> addresses_;  ///< Each within its space.
  Lanes<Space> spaces_;
  Lanes<u64> sectors_;
  int sector_count_ = 0;
};

}  // namespace sdpa::emulator
