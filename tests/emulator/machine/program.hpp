// A kernel, decoded once and ready to run.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sdpa::emulator {

inline constexpr int warp_size = 32;

/// One bit for each lane of a warp.
using Mask = std::uint32_t;
inline constexpr Mask all_lanes = ~Mask{0};

template <class Visit>
void for_each_thread(int warp, Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(warp * warp_size + std::countr_zero(lanes));
}

/// A row of the register file is one 32-bit word for each lane; a 64-bit register takes two rows.
/// Above a narrower value the bits mean nothing. A true predicate is all ones.
struct Register {
  std::uint32_t row = 0;
  bool wide = false;
  bool is_predicate = false;
};

struct Warp;
/// Does an instruction's work for the given lanes.
using Action = std::function<void(Warp&, Mask)>;

enum class Flow : std::uint8_t {
  next,
  branch,
  exit,
  collective,  ///< Waits for the lanes in `members`, or without that for all 32.
  barrier,     ///< Waits for the warp's lanes, ends its turn, and may block it.
  yield,       ///< Ends the warp's turn, since it may let another go on.
};

struct Instruction {
  Action action;
  Flow flow = Flow::next;
  bool guard_negated = false;
  bool uses_tensor_cores = false;
  bool in_main_loop = false;
  bool is_move = false;
  bool is_warpgroup_product = false;
  std::optional<Register> guard;
  std::optional<Register> members;
  std::uint32_t target = 0;  ///< Of a branch.
  Action after_barrier;
  std::vector<std::uint32_t> reads, writes;  ///< The first rows of its registers.
  std::string_view text;
};

/// For reports, without the long lists of registers that some have.
std::string quote(const Instruction& instruction);

struct Program {
  struct Parameter {
    std::uint64_t offset, bytes;
  };

  std::string_view name;
  std::vector<Instruction> code;
  std::uint32_t rows = 0;
  /// Numbers and special registers are registers too, filled before the start.
  std::vector<std::pair<Register, std::uint64_t>> constants;
  std::map<std::string_view, Register> special_registers;

  std::vector<Parameter> parameters;
  std::uint64_t parameter_bytes = 0;
  std::uint64_t local_bytes = 0;
  std::uint64_t static_shared_bytes = 0;
  std::uint64_t dynamic_shared_start = 0;
  std::uint64_t max_threads = 0;
  int registers_at_entry = 0;  ///< Of a thread; zero if the kernel sets no limit.
  bool has_warpgroup_products = false;
};

}  // namespace sdpa::emulator
