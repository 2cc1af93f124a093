// Loads, stores, atomics and asynchronous copies.
#include "emulator/instructions/access.hpp"
#include "emulator/instructions/numbers.hpp"
#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

/// Caching and ordering change nothing where one thread runs at a time.
void drop_hints(Decoding& decoding) {
  while (!decoding
              .take_any({"nc",
                         "ca",
                         "cg",
                         "cs",
                         "lu",
                         "cv",
                         "wb",
                         "wt",
                         "volatile",
                         "weak",
                         "relaxed",
                         "acquire",
                         "release",
                         "acq_rel",
                         "sc",
                         "cta",
                         "gl",
                         "gpu",
                         "sys",
                         "L1",
                         "L2",
                         "L2::64B",
                         "L2::128B",
                         "L2::256B",
                         "L1::no_allocate",
                         "L1::evict_first",
                         "L1::evict_last"})
              .empty()) {
  }
}

u64 load_bits(const std::byte* data, int bytes) {
  const auto as = [&](auto word) -> u64 {
    std::memcpy(&word, data, sizeof word);
    return word;
  };
  if (bytes >= 4) return bytes == 4 ? as(u32{}) : as(u64{});
  return bytes == 2 ? as(std::uint16_t{}) : as(std::uint8_t{});
}

bool is_uniform(const Warp& warp, Register base) {
  if (!base.wide) return false;
  const Lanes<u64> values = warp.read<u64>(base);
  u64 differences = 0;
  for (const u64 value : values) differences |= value ^ values[0];
  return differences == 0;
}

Action load(Decoding& decoding) {
  decoding.take_any({"v2", "v4"});
  const Address address = decoding.address(1, decoding.take_space());
  return [address, type = decoding.take_type(), targets = decoding.targets(0)](Warp& warp, Mask lanes) {
    const int size = type.bytes(), bytes = size * static_cast<int>(targets.size());
    // Kernels read their parameters again and again, so one lane does that for all.
    const bool uniform = address.space == Space::parameter && is_uniform(warp, address.base);
    const Mask readers = uniform ? lanes & -lanes : lanes;
    Access access(warp, address, readers, bytes);
    warp.for_each(readers, [&](int lane) {
      const std::byte* data = access.read(bytes);
      for (const Register target : targets) {
        const u64 value = extend(load_bits(data, size), type);
        uniform ? warp.fill(target, value, lanes) : warp.set(target, lane, value);
        data += size;
      }
    });
  };
}

Action store(Decoding& decoding) {
  decoding.take_any({"v2", "v4"});
  const Address address = decoding.address(0, decoding.take_space());
  const Type type = decoding.take_type();
  return [address, size = type.bytes(), sources = decoding.sources(1, type)](Warp& warp, Mask lanes) {
    Access access(warp, address, lanes, size * static_cast<int>(sources.size()));
    warp.for_each(lanes, [&](int lane) {
      std::array<std::byte, 32> data;
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const u64 value = warp.get(sources[i], lane);
        std::memcpy(&data[i * size], &value, sizeof value);  // The next element overwrites the excess.
      }
      access.write(data.data());
    });
  };
}

u64 combine(Token operation, Type type, u64 old, u64 value, u64 replacement) {
  if (operation == "exch") return value;
  if (operation == "cas") return old == value ? replacement : old;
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

Action atomic(Decoding& decoding) {
  const std::size_t first = decoding.opcode() == "atom" ? 1 : 0;
  const auto target = first == 1 ? std::optional(decoding.target(0)) : std::nullopt;
  const Address address = decoding.address(first, decoding.take_space());
  const Type type = decoding.take_type();
  decoding.take("noftz");
  const Token operation =
      type.is_floating() ? decoding.take_any({"add"})
                         : decoding.take_any({"add", "inc", "and", "or", "xor", "min", "max", "exch", "cas"});
  const Register value = decoding.source(first + 1, type), last = decoding.source(decoding.count() - 1, type);
  return [=](Warp& warp, Mask lanes) {
    Access access(warp, address, lanes, type.bytes());
    warp.for_each(lanes, [&](int lane) {
      std::byte* const data = access.update_atomically();
      const u64 old = extend(load_bits(data, type.bytes()), type);
      const u64 updated =
          combine(operation, type, old, extend(warp.get(value, lane), type), warp.get(last, lane));
      std::memcpy(data, &updated, type.bytes());
      if (target) warp.set(*target, lane, old);
    });
  };
}

Action start_copy(Decoding& decoding) {
  const Address to = decoding.address(0, decoding.take_space()),
                from = decoding.address(1, decoding.take_space());
  const auto bytes = static_cast<int>(parse_number(decoding[2].name));
  if (to.space != Space::shared || bytes > 16 || decoding.count() > 4) Decoding::refuse();
  const Register source_bytes = decoding.source(decoding.count() - 1, b32);
  return [=](Warp& warp, Mask lanes) {
    // A lane that copies nothing only fills with zeros, and its source may point anywhere.
    Mask reading = 0;
    warp.for_each(lanes,
                  [&](int lane) { reading |= warp.get(source_bytes, lane) != 0 ? Mask{1} << lane : 0; });
    Access source(warp, from, reading, bytes);
    const Access target(warp, to, lanes, bytes);
    warp.for_each(lanes, [&](int lane) {
      const u64 size = warp.get(source_bytes, lane);
      if (std::cmp_greater(size, bytes))
        throw Fault("out of bounds", "a copy's source is larger than its target");
      std::array<std::byte, 16> data{};
      if (size != 0) std::memcpy(data.data(), source.read(static_cast<int>(size)), size);
      warp.block->shared.start_copy(warp.thread(), target.address(lane), data.data(), bytes);
      warp.copies.push_back(
          {static_cast<u32>(target.address(lane)), warp.committed_groups[lane], lane, bytes});
    });
  };
}

void commit_copies(Warp& warp, Mask lanes) {
  warp.for_each(lanes, [&](int lane) { ++warp.committed_groups[lane]; });
}

/// A copy is finished as late as it may be: when its thread waits for its group.
void wait_for_copies(Warp& warp, Mask lanes, u64 groups_left) {
  std::erase_if(warp.copies, [&](const Warp::Copy& copy) {
    if ((lanes >> copy.lane & 1) == 0 || warp.committed_groups[copy.lane] - copy.group <= groups_left)
      return false;
    warp.block->shared.finish_copy(warp.index * warp_size + copy.lane, copy.address, copy.bytes);
    return true;
  });
}

Action asynchronous_copy(Decoding& decoding) {
  if (!decoding.take("async")) Decoding::refuse();
  if (decoding.take("commit_group")) return commit_copies;
  if (decoding.take("wait_group")) {
    return [left = parse_number(decoding[0].name)](Warp& warp, Mask lanes) {
      wait_for_copies(warp, lanes, left);
    };
  }
  if (!decoding.take("wait_all")) return start_copy(decoding);
  return [](Warp& warp, Mask lanes) {
    commit_copies(warp, lanes);
    wait_for_copies(warp, lanes, 0);
  };
}

Action convert_address(Decoding& decoding) {
  const u64 window = window_of(decoding.take_space());
  if (decoding.take_type().width != 64) Decoding::refuse();
  return vectorised<u64>(decoding,
                         [shift = decoding.take("to") ? -window : window](u64 a) { return a + shift; });
}

Action nothing(Decoding& decoding) {
  decoding.take_any({"global", "u32"});
  return [](Warp&, Mask) {};
}

}  // namespace

Action decode_memory(Decoding& decoding) {
  static const std::map<Token, Action (*)(Decoding&)> decoders{{"ld", load},
                                                               {"ldu", load},
                                                               {"st", store},
                                                               {"atom", atomic},
                                                               {"red", atomic},
                                                               {"cvta", convert_address},
                                                               {"cp", asynchronous_copy},
                                                               {"membar", nothing},
                                                               {"fence", nothing},
                                                               {"prefetch", nothing},
                                                               {"nanosleep", nothing}};
  const auto found = decoders.find(decoding.opcode());
  if (found == decoders.end()) return {};
  drop_hints(decoding);
  return found->second(decoding);
}

}  // namespace sdpa::emulator
