#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator/machine/program.hpp"

namespace sdpa::emulator {

/// A block's shared memory. It remembers who last wrote and read each byte, and when, so that two accesses
/// with no barrier between them are a Fault whichever of them happens to run first.
class SharedMemory {
 public:
  /// Static and dynamic memory lie apart, so that running off the one does not land in the other.
  static constexpr std::uint64_t static_start = 1024;
  static constexpr std::uint64_t dynamic_start = 52 * std::uint64_t{1024};

  SharedMemory(std::uint64_t static_bytes, std::uint64_t dynamic_bytes, bool allow_uninitialised);
  void start_block();

  void synchronize_block();
  void synchronize_lanes(int warp, Mask lanes);

  /// `by_warp` is for ldmatrix, which the whole warp has finished before any lane goes on.
  const std::byte* read(int thread, std::uint64_t address, int bytes, bool by_warp = false);
  void write(int thread, std::uint64_t address, const std::byte* data, int bytes);
  std::byte* update_atomically(int thread, std::uint64_t address, int bytes);
  /// Until the copy is finished, nobody may touch its bytes.
  void start_copy(int thread, std::uint64_t address, const std::byte* data, int bytes);
  void finish_copy(int thread, std::uint64_t address, int bytes);

 private:
  enum Kind : std::uint8_t { plain, atomic, in_flight, whole_warp, several_lanes, several_warps };
  /// One access, or several reads merged. Zero is none.
  struct Stamp {
    std::uint32_t bits = 0;

    int thread() const { return static_cast<int>(bits % 1024); }
    Kind kind() const { return static_cast<Kind>(bits >> 10 & 7); }
    std::uint32_t time() const { return bits >> 13; }
  };

  Stamp stamp(int thread, Kind kind) const { return {now_ << 13 | std::uint32_t{kind} << 10 | thread}; }
  void tick();
  bool is_before(Stamp earlier, int thread) const;
  void check_bounds(std::uint64_t address, int bytes) const;
  void check_readable(Stamp writer, int thread, std::uint64_t address) const;
  Stamp add_reader(Stamp readers, int thread, bool by_warp) const;
  template <int bytes>
  void record_read(int thread, std::uint64_t address, bool by_warp);
  void record_write(int thread, std::uint64_t address, const std::byte* data, int bytes, Kind kind);

  std::uint64_t static_bytes_, dynamic_bytes_;
  bool allow_uninitialised_;
  std::vector<std::byte> data_;
  std::vector<Stamp> writers_, readers_;
  /// Time passes only at barriers.
  std::uint32_t now_ = 0, block_barrier_ = 0;
  /// When each thread last met each lane of its warp at a __syncwarp.
  std::vector<std::array<std::uint32_t, warp_size>> met_;
};

/// The extra passes that one access by a warp needs, because lanes want different words of one bank.
int count_bank_conflicts(const std::array<std::uint64_t, warp_size>& addresses, Mask lanes, int bytes);

}  // namespace sdpa::emulator
