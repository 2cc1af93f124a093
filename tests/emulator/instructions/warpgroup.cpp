// wgmma. The four warps of a warpgroup meet at each product, and the last to come computes all of it.
#include <algorithm>

#include "emulator/instructions/fragments.hpp"
#include "emulator/instructions/matrix_descriptor.hpp"
#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/tensor_core.hpp"
#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

using Warpgroup = std::span<Warp, 4>;

struct GroupProduct {
  /// One operand: A in `fragment`, or either behind a descriptor.
  struct Operand {
    std::vector<Register> fragment;
    Register descriptor;
    bool transposed = false;
    float sign = 1;
  };

  TensorCore core;
  std::vector<Register> d;
  Operand a, b;
  Register accumulates;
};

template <CoreInput input>
struct Elements {
  static constexpr int size = input == CoreInput::tf32 ? 4 : (input >= CoreInput::e4m3 ? 1 : 2);
  static constexpr int in_chunk = SharedMemory::chunk / size;

  static float value(u32 bits) {
    if constexpr (input == CoreInput::tf32) return std::bit_cast<float>(bits & ~0x1fffU);
    if constexpr (input == CoreInput::e4m3) return from_e4m3(bits);
    if constexpr (input == CoreInput::e5m2) return from_e5m2(bits);
    return input == CoreInput::bfloat16 ? from_bfloat(bits) : from_half(bits);
  }

  static float at(const std::byte* chunk, int index) {
    u32 bits = 0;
    std::memcpy(&bits, chunk + std::ptrdiff_t{index} * size, size);
    return value(bits);
  }
};

u64 uniform_value(Warpgroup warps, Register source) {
  const u64 value = warps[0].get(source, 0);
  for (const Warp& warp : warps) {
    if (warp.get(source, 0) != value || warp.agreeing(source, all_lanes) != all_lanes)
      throw Fault("divergence", "the threads of a warpgroup give a wgmma different operands");
  }
  return value;
}

MatrixDescriptor read_descriptor(Warpgroup warps, Register source) {
  const MatrixDescriptor descriptor(uniform_value(warps, source));
  if (descriptor.base_offset != 0) throw Fault("unknown instruction", "the emulator lacks a base offset");
  if (swizzle(descriptor.start, descriptor.span) != descriptor.start) {
    throw Fault("misaligned access", "a matrix with a swizzle of " + std::to_string(descriptor.span) +
                                         " bytes must start at a multiple of " +
                                         std::to_string(8 * descriptor.span));
  }
  return descriptor;
}

/// Calls `put(line, k, value)` for the 8 lines from 8 * `octet` on, with `line` counted from there.
template <CoreInput input, class Put>
void read_octet(SharedMemory& shared, const SharedMemory::Operation& operation,
                const GroupProduct::Operand& operand, const MatrixDescriptor& descriptor, int octet,
                Put put) {
  using E = Elements<input>;
  for (int i = 0; i < 16; ++i) {
    if (operand.transposed) {
      const std::byte* const chunk = shared.read_chunk(operation, descriptor.across_lines(octet, i));
      for (int line = 0; line < 8; ++line) put(line, i, operand.sign * E::at(chunk, line));
    } else {
      const std::byte* const chunk =
          shared.read_chunk(operation, descriptor.along_k(8 * octet + i / 2, i % 2));
      for (int k = 0; k < E::in_chunk; ++k)
        put(i / 2, i % 2 * E::in_chunk + k, operand.sign * E::at(chunk, k));
    }
  }
}

template <CoreInput input>
void read_fragment(const Warp& warp, const GroupProduct::Operand& operand, WideProduct::Left* rows) {
  using E = Elements<input>;
  constexpr int packed = 4 / E::size;
  for (int element = 0; element < 4 * packed; ++element) {
    const Lanes<u32>& words = warp.rows[operand.fragment[element / packed].row].words;
    for (int lane = 0; lane < warp_size; ++lane) {
      const Position at = position_in_a(lane, element, packed);
      rows[at.row][at.column] = operand.sign * E::value(words[lane] >> element % packed * E::size * 8);
    }
  }
}

/// Each warp reads its own 16 rows of A and all of B, so each must be ordered after the writes of those.
template <CoreInput input>
void read_operands(Warpgroup warps, const GroupProduct& product, Agent agent, WideProduct& tiles) {
  Block& block = *warps[0].block;
  const SharedMemory::Record record{block.order.tick(), agent,
                                    static_cast<std::uint16_t>(warps[0].index * warp_size),
                                    SharedMemory::product};
  const bool a_is_shared = product.a.fragment.empty();
  const MatrixDescriptor a = a_is_shared ? read_descriptor(warps, product.a.descriptor) : MatrixDescriptor(0);
  SharedMemory::Operation by_all{record};
  for (std::size_t i = 0; i < warps.size(); ++i) {
    const SharedMemory::Operation by_warp{record, block.order.known_to(warps[i].index, all_lanes)};
    if (i == 0) by_all.after = by_warp.after;
    by_all.after.meet(by_warp.after);
    if (!a_is_shared) read_fragment<input>(warps[i], product.a, &tiles.a[16 * i]);
    for (std::size_t octet = 2 * i; a_is_shared && octet < 2 * i + 2; ++octet) {
      read_octet<input>(block.shared, by_warp, product.a, a, static_cast<int>(octet),
                        [&](int line, int k, float value) { tiles.a[8 * octet + line][k] = value; });
    }
  }
  const MatrixDescriptor b = read_descriptor(warps, product.b.descriptor);
  for (int panel = 0; panel < tiles.panels; ++panel) {
    read_octet<input>(block.shared, by_all, product.b, b, panel,
                      [&](int line, int k, float value) { tiles.b[panel][k][line] = value; });
  }
  tiles.depth = 2 * Elements<input>::in_chunk;
}

/// Calls `visit(register's value, its cell)`. Each panel of 8 columns is laid out as mma's accumulator is.
template <class Visit>
void for_each_accumulator(Warpgroup warps, const GroupProduct& product, WideProduct& tiles, Visit visit) {
  for (std::size_t i = 0; i < warps.size(); ++i) {
    for (std::size_t word = 0; word < product.d.size(); word += 2) {
      u32* const even = warps[i].rows[product.d[word].row].words.data();
      u32* const odd = warps[i].rows[product.d[word + 1].row].words.data();
      auto* const rows = &tiles.c[word / 4][16 * i + word % 4 * 4];
#pragma GCC unroll 32
      for (int lane = 0; lane < warp_size; ++lane) {
        const Position at = position_in_c(lane, 0);
        visit(even[lane], rows[at.row][at.column]);
        visit(odd[lane], rows[at.row][at.column + 1]);
      }
    }
  }
}

using OperandReader = void (*)(Warpgroup, const GroupProduct&, Agent, WideProduct&);

void multiply_together(Warpgroup warps, const GroupProduct& product, Agent agent, OperandReader read) {
  static thread_local const auto tiles = std::make_unique<WideProduct>();
  tiles->panels = static_cast<int>(product.d.size()) / 4;
  read(warps, product, agent, *tiles);
  const u32 kept = uniform_value(warps, product.accumulates) != 0 ? ~0U : 0;
  for_each_accumulator(warps, product, *tiles,
                       [=](u32 word, float& cell) { cell = std::bit_cast<float>(word & kept); });
  multiply_add(product.core, *tiles);
  for_each_accumulator(warps, product, *tiles,
                       [](u32& word, float cell) { word = std::bit_cast<u32>(cell); });
  Counters& counters = warps[0].block->counters;
  ++counters.warpgroup_products;
  counters.warpgroup_multiplications += s64{64} * 8 * tiles->panels * tiles->depth;
}

void join_product(Warp& warp, const GroupProduct& product, OperandReader read) {
  Block& block = *warp.block;
  const std::size_t first = std::size_t{4} * (warp.index / 4);
  warp.lane = 0;
  if (first + 4 > block.warps.size() || warp.alive != all_lanes)
    throw Fault("divergence", "a wgmma needs all 128 threads of a warpgroup");
  warp.products.issue(product.d, product.a.fragment);
  Block::Meeting& meeting = block.warpgroups[warp.index / 4];
  if (meeting.arrived > 0 && meeting.instruction != warp.instruction)
    throw Fault("divergence", "the warps of a warpgroup are at different products");
  meeting.instruction = warp.instruction;
  warp.blocked = true;
  if (++meeting.arrived < 4) return;
  meeting.arrived = 0;
  if (meeting.agent == 0) meeting.agent = block.order.new_agent();
  const Warpgroup warps = block.warps.subspan(first).first<4>();
  multiply_together(warps, product, meeting.agent, read);
  for (Warp& member : warps) member.blocked = false;
}

Action warpgroup_product(Decoding& decoding) {
  struct Variant {
    Token type;
    CoreInput input;
    int depth;
    OperandReader read;
  };
  using enum CoreInput;
  static constexpr std::array variants{
      Variant{"f16", float16, 16, read_operands<float16>},
      Variant{"bf16", bfloat16, 16, read_operands<bfloat16>}, Variant{"tf32", tf32, 8, read_operands<tf32>},
      Variant{"e4m3", e4m3, 32, read_operands<e4m3>}, Variant{"e5m2", e5m2, 32, read_operands<e5m2>}};
  if (!decoding.take("f32")) Decoding::refuse();
  const auto variant =
      std::ranges::find_if(variants, [&](const Variant& each) { return decoding.take(each.type); });
  if (variant == variants.end() || !decoding.take(variant->type)) Decoding::refuse();
  GroupProduct product{tensor_core_of(90, variant->input), decoding.targets(0)};
  const std::string shape =
      "m64n" + std::to_string(2 * product.d.size()) + "k" + std::to_string(variant->depth);
  if (!decoding.take(shape) || product.d.size() % 4 != 0 || product.d.size() > 128) Decoding::refuse();
  const bool in_registers = decoding[1].name.empty();
  if (in_registers) product.a.fragment = decoding.sources(1, b32);
  if (!in_registers) product.a.descriptor = decoding.source(1, b64);
  product.b.descriptor = decoding.source(2, b64);
  product.accumulates = decoding.source(3, pred);
  product.a.sign = decoding[4].negated ? -1 : 1;
  product.b.sign = decoding[5].negated ? -1 : 1;
  const std::size_t transposes = variant->depth != 16 ? 0 : (in_registers ? 1 : 2);
  if (decoding.count() != 6 + transposes || (in_registers && product.a.fragment.size() != 4))
    Decoding::refuse();
  product.a.transposed = transposes == 2 && parse_number(decoding[6].name) != 0;
  product.b.transposed = transposes > 0 && parse_number(decoding[5 + transposes].name) != 0;
  Instruction& instruction = decoding.instruction;
  instruction.flow = Flow::barrier;
  instruction.uses_tensor_cores = instruction.is_warpgroup_product = true;
  instruction.reads = instruction.writes = {};  // ProductRegisters::issue has other rules for them.
  return [product, read = variant->read](Warp& warp, Mask) { join_product(warp, product, read); };
}

}  // namespace

Action decode_warpgroup(Decoding& decoding) {
  if (decoding.opcode() != "wgmma") return {};
  if (!decoding.take("sync") || !decoding.take("aligned")) Decoding::refuse();
  if (decoding.take("mma_async")) return warpgroup_product(decoding);
  decoding.instruction.flow = Flow::collective;
  if (decoding.take("fence")) return [](Warp& warp, Mask) { warp.products.fence(); };
  if (decoding.take("commit_group"))
    return [](Warp& warp, Mask) { warp.products.commit(warp.block->order.tick()); };
  if (!decoding.take("wait_group")) Decoding::refuse();
  // One warp's wait ends the product for its whole warpgroup: CUTLASS frees a stage by one thread's arrival.
  return [left = parse_number(decoding[0].name)](Warp& warp, Mask lanes) {
    const Time over = warp.products.wait(left);
    if (const Agent agent = warp.block->warpgroups[warp.index / 4].agent; agent != 0)
      warp.block->order.observe(warp.index, lanes, agent, over);
  };
}

}  // namespace sdpa::emulator
