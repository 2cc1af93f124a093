// What a test can ask of the emulated GPU, besides the CUDA runtime's own calls.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sdpa::emulator {

/// What one launch did.
struct Counters {
  std::string kernel;  ///< Mangled.
  void* stream = nullptr;
  std::int64_t blocks = 0;
  std::int64_t matrix_instructions = 0;        ///< mma, once for each warp.
  std::int64_t warpgroup_products = 0;         ///< wgmma, once for each warpgroup.
  std::int64_t warpgroup_multiplications = 0;  ///< Of one number by another, in those.
  /// As the threads ask for them, before any cache.
  std::int64_t global_bytes_read = 0;
  std::int64_t global_bytes_written = 0;
  /// The 32-byte sectors that each warp's accesses touch. Poor coalescing shows here and not in the bytes.
  std::int64_t global_sectors_read = 0;
  std::int64_t global_sectors_written = 0;
  /// Passes over shared memory beyond the fewest that accesses of their width need.
  std::int64_t bank_conflicts = 0;
  /// Those inside a loop that holds a tensor-core instruction.
  std::int64_t main_loop_bank_conflicts = 0;
};

/// The launches since the last call, oldest first.
std::vector<Counters> take_launches();

/// Which of the warps that can run goes next.
struct Schedule {
  enum Order : std::uint8_t { forward, backward, random };

  Order order = forward;  ///< The first of them, the last, or any.
  std::uint32_t seed = 1;
};

/// In place of SDPA_EMULATED_SCHEDULE's. Until `reset`.
void set_schedule(Schedule schedule);

/// Clears a fault, which on a real GPU lasts as long as the process. Memory stays allocated.
void reset();

/// For code that reads shared memory ahead of need and drops the values, as CUTLASS does. Until `reset`.
void allow_uninitialised_shared_reads();

}  // namespace sdpa::emulator
