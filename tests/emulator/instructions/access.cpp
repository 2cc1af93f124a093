#include "emulator/instructions/access.hpp"

#include "emulator/instructions/numbers.hpp"
#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

Space space_of(u64 generic) {
  for (const Space space : {Space::shared, Space::local, Space::parameter}) {
    if (generic >> 40 == window_of(space) >> 40) return space;
  }
  return Space::global;
}

void check_within(u64 address, int bytes, u64 size, const char* space) {
  if (address < size && address + bytes <= size) return;
  throw Fault("out of bounds", "byte " + std::to_string(static_cast<s64>(address)) + " of " +
                                   std::to_string(size) + " bytes of " + space);
}

}  // namespace

void check_alignment(u64 address, u64 alignment) {
  if ((address & (alignment - 1)) == 0) return;
  throw Fault("misaligned access", std::to_string(alignment) + " bytes at an address that is " +
                                       std::to_string(address % alignment) + " past a multiple of that");
}

u64 shared_address(const Warp& warp, const Address& address, int alignment) {
  const u64 at = warp.get(address.base, warp.lane) + address.offset;
  if ((address.space == Space::generic ? space_of(at) : address.space) != Space::shared)
    throw Fault("out of bounds", "the address is not in shared memory");
  check_alignment(at, alignment);
  return static_cast<u32>(at);
}

u64 load_bits(const std::byte* data, int bytes) {
  const auto as = [&](auto word) -> u64 {
    std::memcpy(&word, data, sizeof word);
    return word;
  };
  if (bytes >= 4) return bytes == 4 ? as(u32{}) : as(u64{});
  return bytes == 2 ? as(std::uint16_t{}) : as(std::uint8_t{});
}

u64 combine(Token operation, Type type, Space space, u64 old, u64 value, u64 replacement) {
  if (operation == "exch") return value;
  if (operation == "cas") return old == value ? replacement : old;
  if (type == f32 && space != Space::shared) {  // Only shared memory's adder has subnormal floats.
    const auto input = [](u64 bits) { return flush_subnormal(std::bit_cast<float>(static_cast<u32>(bits))); };
    return std::bit_cast<u32>(flush_subnormal(input(old) + input(value)));
  }
  if (type.is_floating()) {
    const auto sum = [&](int shift) {
      return bits_of(value_of(old >> shift, type) + value_of(value >> shift, type), type) << shift;
    };
    return type.pair ? sum(0) | sum(16) : sum(0);
  }
  if (operation == "add") return old + value;
  if (operation == "inc") return old >= value ? 0 : old + 1;
  if (operation == "and") return old & value;
  if (operation == "or") return old | value;
  if (operation == "xor") return old ^ value;
  const bool less = type.is_signed() ? static_cast<s64>(old) < static_cast<s64>(value) : old < value;
  return less == (operation == "min") ? old : value;
}

Access::Access(Warp& warp, const Address& address, Mask lanes, int bytes) : warp_(warp), bytes_(bytes) {
  Mask shared = 0;
  warp.for_each(lanes, [&](int lane) {
    u64 at = warp.get(address.base, lane) + address.offset;
    Space space = address.space;
    if (space == Space::generic) {
      space = space_of(at);
      at -= window_of(space);
    }
    if (space == Space::shared) {
      at = static_cast<u32>(at);
      shared |= Mask{1} << lane;
    }
    check_alignment(at, bytes);
    addresses_[lane] = at;
    spaces_[lane] = space;
  });
  if (shared == 0) return;
  const int conflicts = count_bank_conflicts(addresses_, shared, bytes);
  warp.block->counters.bank_conflicts += conflicts;
  if (warp.instruction->in_main_loop) warp.block->counters.main_loop_bank_conflicts += conflicts;
}

void Access::count_global(int bytes, std::int64_t& total_bytes, std::int64_t& total_sectors) {
  total_bytes += bytes;
  const u64 sector = addresses_[warp_.lane] / 32;
  for (int i = sector_count_ - 1; i >= 0; --i) {
    if (sectors_[i] == sector) return;
  }
  sectors_[sector_count_++] = sector;
  ++total_sectors;
}

std::byte* Access::local() const {
  const u64 size = warp_.local.size() / warp_size;
  check_within(addresses_[warp_.lane], bytes_, size, "local memory");
  return &warp_.local[warp_.lane * size + addresses_[warp_.lane]];
}

const std::byte* Access::read(int bytes) {
  Block& block = *warp_.block;
  const u64 at = addresses_[warp_.lane];
  switch (spaces_[warp_.lane]) {
    case Space::shared:
      return block.shared.read(warp_.thread(), at, bytes);
    case Space::local:
      return local();
    case Space::parameter:
      check_within(at, bytes, block.parameters.size(), "parameters");
      return &block.parameters[at];
    default:
      count_global(bytes, block.counters.global_bytes_read, block.counters.global_sectors_read);
      const std::byte* const data = block.global.read(at, bytes);
      block.races.read(at, bytes);
      return data;
  }
}

void Access::write(const std::byte* data) {
  Block& block = *warp_.block;
  const u64 at = addresses_[warp_.lane];
  switch (spaces_[warp_.lane]) {
    case Space::shared:
      return block.shared.write(warp_.thread(), at, data, bytes_);
    case Space::local:
      std::memcpy(local(), data, bytes_);
      return;
    case Space::parameter:
      throw Fault("out of bounds", "a write to the kernel's parameters");
    default:
      count_global(bytes_, block.counters.global_bytes_written, block.counters.global_sectors_written);
      std::byte* const target = block.global.write(at, bytes_);
      block.races.write(at, bytes_, std::memcmp(target, data, bytes_) == 0);
      std::memcpy(target, data, bytes_);
  }
}

std::byte* Access::update_atomically() {
  Block& block = *warp_.block;
  const u64 at = addresses_[warp_.lane];
  if (spaces_[warp_.lane] == Space::shared) return block.shared.update_atomically(warp_.thread(), at, bytes_);
  block.global.read(at, bytes_);
  count_global(bytes_, block.counters.global_bytes_written, block.counters.global_sectors_written);
  return block.global.write(at, bytes_);
}

}  // namespace sdpa::emulator
