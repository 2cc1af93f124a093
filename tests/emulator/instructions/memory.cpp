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
                         "L1::evict_last",
                         "L1::evict_normal",
                         "L2::evict_first",
                         "L2::evict_last",
                         "L2::evict_normal"})
              .empty()) {
  }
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
  decoding.take("L2::cache_hint");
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
  decoding.take("L2::cache_hint");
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

Action atomic(Decoding& decoding) {
  const std::size_t first = decoding.opcode() == "atom" ? 1 : 0;
  const auto targets = first == 1 ? decoding.targets(0) : std::vector<Register>();
  decoding.take_any({"v2", "v4"});
  const Address address = decoding.address(first, decoding.take_space());
  const Type type = decoding.take_type();
  decoding.take("noftz");
  const Token operation =
      type.is_floating() ? decoding.take_any({"add"})
                         : decoding.take_any({"add", "inc", "and", "or", "xor", "min", "max", "exch", "cas"});
  const std::vector<Register> values = decoding.sources(first + 1, type);
  const Register replacement = operation == "cas" ? decoding.source(first + 2, type) : values[0];
  return [=](Warp& warp, Mask lanes) {
    const int size = type.bytes();
    Access access(warp, address, lanes, size * static_cast<int>(values.size()));
    warp.for_each(lanes, [&](int lane) {
      std::byte* data = access.update_atomically();
      for (std::size_t i = 0; i < values.size(); ++i, data += size) {
        const u64 old = extend(load_bits(data, size), type);
        const u64 updated = combine(operation, type, access.space(lane), old,
                                    extend(warp.get(values[i], lane), type), warp.get(replacement, lane));
        std::memcpy(data, &updated, size);
        if (!targets.empty()) warp.set(targets[i], lane, old);
      }
    });
  };
}

Action start_copy(Decoding& decoding) {
  const Address to = decoding.address(0, decoding.take_space()),
                from = decoding.address(1, decoding.take_space());
  const auto bytes = static_cast<int>(parse_number(decoding[2].name));
  if (to.space != Space::shared || bytes > 16 || decoding.count() > 4) Decoding::refuse();
  // The last operand is the source's size, or a predicate that says to ignore the source.
  const Register last = decoding.source(decoding.count() - 1, b32);
  return [=](Warp& warp, Mask lanes) {
    const auto source_bytes = [&](int lane) -> u64 {
      if (!last.is_predicate) return warp.get(last, lane);
      return warp.get(last, lane) != 0 ? 0 : bytes;
    };
    // A lane that copies nothing only fills with zeros, and its source may point anywhere.
    Mask reading = 0;
    warp.for_each(lanes, [&](int lane) { reading |= source_bytes(lane) != 0 ? Mask{1} << lane : 0; });
    Access source(warp, from, reading, bytes);
    const Access target(warp, to, lanes, bytes);
    warp.for_each(lanes, [&](int lane) {
      const u64 size = source_bytes(lane);
      if (std::cmp_greater(size, bytes))
        throw Fault("out of bounds", "a copy's source is larger than its target");
      std::array<std::byte, 16> data{};
      if (size != 0) std::memcpy(data.data(), source.read(static_cast<int>(size)), size);
      warp.block->shared.write(warp.thread(), target.address(lane), data.data(), bytes,
                               SharedMemory::in_flight);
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
    const int thread = warp.index * warp_size + copy.lane;
    warp.block->shared.finish_copy(thread, thread, copy.address, copy.bytes);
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

/// mapa. A block is the only one of its cluster.
Action map_to_block(Decoding& decoding) {
  decoding.take_space();
  return lane_by_lane(decoding, {decoding.take_type(), b32}, [](const Values& v) {
    if (v[1] != 0) throw Fault("out of bounds", "the cluster has no block " + std::to_string(v[1]));
    return v[0];
  });
}

/// Hints about caches and time, and the order of launches, which here never overlap.
Action nothing(Decoding& decoding) {
  while (!decoding
              .take_any(
                  {"global", "param", "tensormap", "fractional", "u32", "b64", "wait", "launch_dependents"})
              .empty()) {
  }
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
                                                               {"mapa", map_to_block},
                                                               {"createpolicy", nothing},
                                                               {"griddepcontrol", nothing},
                                                               {"prefetch", nothing},
                                                               {"nanosleep", nothing}};
  const auto found = decoders.find(decoding.opcode());
  if (found == decoders.end()) return {};
  drop_hints(decoding);
  return found->second(decoding);
}

}  // namespace sdpa::emulator
