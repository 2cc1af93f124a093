#include "emulator/machine/shared_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

std::string describe(std::uint64_t address) {
  const bool dynamic = address >= SharedMemory::dynamic_start - 1024;
  const auto offset = static_cast<std::int64_t>(
      address - (dynamic ? SharedMemory::dynamic_start : SharedMemory::static_start));
  return "byte " + std::to_string(offset) + (dynamic ? " of dynamic" : " of static") + " shared memory";
}

[[noreturn]] void report(const char* check, std::uint64_t address, const char* what, int thread) {
  throw Fault(check, describe(address) + " " + what + " thread " + std::to_string(thread));
}

}  // namespace

SharedMemory::SharedMemory(std::uint64_t static_bytes, std::uint64_t dynamic_bytes, bool allow_uninitialised)
    : static_bytes_(static_bytes),
      dynamic_bytes_(dynamic_bytes),
      allow_uninitialised_(allow_uninitialised),
      data_(dynamic_bytes == 0 ? static_start + static_bytes : dynamic_start + dynamic_bytes),
      writers_(data_.size()),
      readers_(data_.size()) {}

void SharedMemory::start_block() {
  for (const auto& [start, bytes] :
       {std::pair(static_start, static_bytes_), {dynamic_start, dynamic_bytes_}}) {
    if (bytes == 0) continue;
    std::fill_n(&data_[start], bytes, std::byte{0xff});
    std::fill_n(&writers_[start], bytes, Stamp{});
    std::fill_n(&readers_[start], bytes, Stamp{});
  }
  met_.clear();
  now_ = block_barrier_ = 1;
}

void SharedMemory::tick() {
  if (++now_ >> 19 != 0) throw Fault("too long to emulate", "a block passed half a million barriers");
}

void SharedMemory::synchronize_block() {
  tick();
  block_barrier_ = now_;
}

void SharedMemory::synchronize_lanes(int warp, Mask lanes) {
  tick();
  met_.resize(std::max(met_.size(), static_cast<std::size_t>(warp + 1) * warp_size));
  for (int lane = 0; lane < warp_size; ++lane) {
    if ((lanes >> lane & 1) == 0) continue;
    auto& met = met_[warp * warp_size + lane];
    for (int other = 0; other < warp_size; ++other)
      met[other] = (lanes >> other & 1) != 0 ? now_ : met[other];
  }
}

bool SharedMemory::is_before(Stamp earlier, int thread) const {
  if (earlier.time() < block_barrier_) return true;
  if (earlier.kind() == several_warps || earlier.thread() / warp_size != thread / warp_size) return false;
  if (earlier.kind() == whole_warp || (earlier.kind() != several_lanes && earlier.thread() == thread))
    return true;
  return thread < std::ssize(met_) && earlier.time() < met_[thread][earlier.thread() % warp_size];
}

void SharedMemory::check_bounds(std::uint64_t address, int bytes) const {
  const auto within = [&](std::uint64_t start, std::uint64_t size) {
    return address - start < size && address - start + bytes <= size;
  };
  if (within(dynamic_start, dynamic_bytes_) || within(static_start, static_bytes_)) return;
  throw Fault("out of bounds", describe(address) + "; the block has " + std::to_string(static_bytes_) +
                                   " static and " + std::to_string(dynamic_bytes_) + " dynamic bytes");
}

void SharedMemory::check_readable(Stamp writer, int thread, std::uint64_t address) const {
  if (writer.bits == 0 && !allow_uninitialised_) {
    throw Fault("uninitialised read", describe(address) + " is not written yet, or a barrier is missing");
  }
  if (writer.kind() == in_flight)
    report("missing wait", address, "is still being copied by", writer.thread());
  if (!is_before(writer, thread)) report("missing barrier", address, "was written by", writer.thread());
}

SharedMemory::Stamp SharedMemory::add_reader(Stamp readers, int thread, bool by_warp) const {
  if (is_before(readers, thread)) return stamp(thread, by_warp ? whole_warp : plain);
  const bool one_warp = readers.kind() != several_warps && readers.thread() / warp_size == thread / warp_size;
  // The earlier reader stays on record, to be named in a report.
  return stamp(readers.thread(), one_warp ? (by_warp ? whole_warp : several_lanes) : several_warps);
}

template <int bytes>
void SharedMemory::record_read(int thread, std::uint64_t address, bool by_warp) {
  const Stamp* const writers = &writers_[address];
  Stamp* const readers = &readers_[address];
  std::uint32_t differences = 0;
  for (int i = 0; i < bytes; ++i) {
    differences |= (writers[i].bits ^ writers[0].bits) | (readers[i].bits ^ readers[0].bits);
  }
  if (differences == 0) {  // Nearly always, so that one byte can speak for all.
    check_readable(writers[0], thread, address);
    std::fill_n(readers, bytes, add_reader(readers[0], thread, by_warp));
  } else if constexpr (bytes > 1) {
    record_read<bytes / 2>(thread, address, by_warp);
    record_read<bytes / 2>(thread, address + bytes / 2, by_warp);
  }
}

const std::byte* SharedMemory::read(int thread, std::uint64_t address, int bytes, bool by_warp) {
  static constexpr std::array by_size{&SharedMemory::record_read<1>, &SharedMemory::record_read<2>,
                                      &SharedMemory::record_read<4>, &SharedMemory::record_read<8>,
                                      &SharedMemory::record_read<16>};
  check_bounds(address, bytes);
  (this->*by_size.at(std::countr_zero(static_cast<unsigned>(bytes))))(thread, address, by_warp);
  return &data_[address];
}

void SharedMemory::record_write(int thread, std::uint64_t address, const std::byte* data, int bytes,
                                Kind kind) {
  check_bounds(address, bytes);
  // Threads may race to store the same value, as when all of them raise one flag.
  const bool same_value = kind == plain && std::memcmp(data, &data_[address], bytes) == 0;
  for (std::uint64_t at = address; at < address + bytes; ++at) {
    const Stamp writer = writers_[at], reader = readers_[at];
    if (at > address && writer.bits == writers_[at - 1].bits && reader.bits == readers_[at - 1].bits)
      continue;
    if (writer.kind() == in_flight) report("missing wait", at, "is still being copied by", writer.thread());
    if (!is_before(reader, thread))
      report("missing barrier", at, "is overwritten, but was read by", reader.thread());
    const bool harmless = same_value || (kind == atomic && writer.kind() == atomic);
    if (!harmless && !is_before(writer, thread))
      report("missing barrier", at, "was also written by", writer.thread());
  }
  std::fill_n(&writers_[address], bytes, stamp(thread, kind));
  if (data != nullptr) std::memcpy(&data_[address], data, bytes);
}

void SharedMemory::write(int thread, std::uint64_t address, const std::byte* data, int bytes) {
  record_write(thread, address, data, bytes, plain);
}

std::byte* SharedMemory::update_atomically(int thread, std::uint64_t address, int bytes) {
  check_bounds(address, bytes);
  if (writers_[address].kind() != atomic) check_readable(writers_[address], thread, address);
  record_write(thread, address, nullptr, bytes, atomic);
  return &data_[address];
}

void SharedMemory::start_copy(int thread, std::uint64_t address, const std::byte* data, int bytes) {
  record_write(thread, address, data, bytes, in_flight);
}

void SharedMemory::finish_copy(int thread, std::uint64_t address, int bytes) {
  std::fill_n(&writers_[address], bytes, stamp(thread, plain));
}

int count_bank_conflicts(const std::array<std::uint64_t, warp_size>& addresses, Mask lanes, int bytes) {
  // A pass serves 128 bytes: the whole warp's words, a half-warp's 8 bytes each, or a quarter's 16.
  const int unit_bits = std::countr_zero(static_cast<unsigned>(std::max(bytes, 4)));
  const int group = 128 >> unit_bits;
  int conflicts = 0;
  for (int first = 0; first < warp_size; first += group) {
    std::array<std::uint8_t, warp_size> depth{};
    int passes = 1;
    for (int lane = first; lane < first + group; ++lane) {
      if ((lanes >> lane & 1) == 0) continue;
      const std::uint64_t unit = addresses[lane] >> unit_bits;
      std::uint8_t& in_bank = depth[unit & (group - 1)];
      bool broadcast = false;
      for (int other = lane - 1; in_bank > 0 && !broadcast && other >= first; --other) {
        broadcast = (lanes >> other & 1) != 0 && addresses[other] >> unit_bits == unit;
      }
      if (!broadcast) passes = std::max<int>(passes, ++in_bank);
    }
    conflicts += passes - 1;
  }
  return conflicts;
}

}  // namespace sdpa::emulator
