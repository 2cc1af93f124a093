// The copy engine (TMA): runs of bytes and boxes of tensors, into shared memory and out of it.
#include <algorithm>

#include "emulator/instructions/access.hpp"
#include "emulator/machine/fault.hpp"
#include "emulator/machine/tensor_map.hpp"

namespace sdpa::emulator {
namespace {

constexpr int chunk_bytes = SharedMemory::chunk;

/// A chunk of shared memory and its place in global memory. Only its first `inside` bytes have one.
struct Piece {
  u64 shared, global;
  int inside;
};

struct Transfer {
  std::vector<Piece> pieces;
  Type type;
};

/// Works out a transfer for the lane that is being served.
using Plan = std::function<Transfer(Warp&)>;

Plan plan_run(Decoding& decoding, const Address& shared, std::size_t global_at, Type type) {
  const Address global = decoding.address(global_at, Space::global);
  return [=, size = decoding.source(2, b32)](Warp& warp) {
    const u64 start = shared_address(warp, shared, chunk_bytes), bytes = warp.get(size, warp.lane);
    const u64 from = warp.get(global.base, warp.lane) + global.offset;
    check_alignment(from, chunk_bytes);
    if (bytes % chunk_bytes != 0 || bytes >> 20 != 0)
      throw Fault("misaligned access", "a bulk copy of " + std::to_string(bytes) + " bytes");
    Transfer transfer{{}, type};
    for (u64 at = 0; at < bytes; at += chunk_bytes)
      transfer.pieces.push_back({start + at, from + at, chunk_bytes});
    return transfer;
  };
}

TensorMap read_tensor_map(const Warp& warp, u64 generic) {
  const Block& block = *warp.block;
  const u64 offset = generic - window_of(Space::parameter);
  const bool is_parameter = offset < block.parameters.size() && block.parameters.size() - offset >= 128;
  if (!is_parameter && !GlobalMemory::is_device_address(generic))
    throw Fault("invalid tensor map", "it must be a __grid_constant__ parameter, or in global memory");
  check_alignment(generic, TensorMap::alignment);
  TensorMap map;
  std::memcpy(&map, is_parameter ? &block.parameters[offset] : block.global.read(generic, 128), sizeof map);
  if (map.mark != TensorMap::signature)
    throw Fault("invalid tensor map", "cuTensorMapEncodeTiled did not make it");
  return map;
}

Transfer cut_box(const TensorMap& map, const std::array<s64, 5>& corner, u64 start) {
  const int size = map.type.bytes();
  check_alignment(corner[0] * size, chunk_bytes);
  Transfer transfer{{}, map.type};
  const int rows = map.box[1] * map.box[2] * map.box[3] * map.box[4];
  const auto end_of_row = static_cast<s64>(map.sizes[0] * size);
  for (int row = 0; row < rows; ++row) {
    u64 address = map.address;
    bool inside = true;
    for (int axis = 1, rest = row; axis < 5; rest /= map.box[axis++]) {
      const auto index = static_cast<u64>(corner[axis] + rest % map.box[axis]);
      inside &= index < map.sizes[axis];
      address += index * map.strides[axis - 1];
    }
    for (s64 at = corner[0] * size; at < (corner[0] + map.box[0]) * size; at += chunk_bytes) {
      const s64 bytes = inside && at >= 0 ? std::clamp<s64>(end_of_row - at, 0, chunk_bytes) : 0;
      transfer.pieces.push_back({swizzle(start, map.swizzle_span), address + at, static_cast<int>(bytes)});
      start += chunk_bytes;
    }
  }
  return transfer;
}

Plan plan_box(Decoding& decoding, const Address& shared, std::size_t global_at) {
  const Argument& tensor = decoding[global_at];
  const Token rank = decoding.take_any({"1d", "2d", "3d", "4d", "5d"});
  decoding.take("tile");
  std::vector<Register> coordinates;
  coordinates.reserve(tensor.elements.size());
  for (const Argument& part : tensor.elements) coordinates.push_back(decoding.source(part, b32));
  if (rank.empty() || std::ssize(coordinates) != rank[0] - '0') Decoding::refuse();
  return [=, place = decoding.address(global_at, Space::generic), stores = global_at == 0](Warp& warp) {
    const TensorMap map =
        read_tensor_map(warp, warp.get(place.base, warp.lane) + place.offset + window_of(place.space));
    if (map.rank != coordinates.size())
      throw Fault("invalid tensor map", "it has " + std::to_string(map.rank) + " dimensions");
    std::array<s64, 5> corner{};
    for (int axis = 0; axis < map.rank; ++axis) {
      corner[axis] = static_cast<s32>(warp.get(coordinates[axis], warp.lane));
      if (stores && corner[axis] < 0)
        throw Fault("out of bounds", "a box is stored at a negative coordinate");
    }
    return cut_box(map, corner, shared_address(warp, shared, 128));
  };
}

SharedMemory::Operation start_transfer(Warp& warp, Agent agent, SharedMemory::Kind kind) {
  Block& block = *warp.block;
  Clock after = block.order.known_to(warp.index, Mask{1} << warp.lane);
  const SharedMemory::Record record{block.order.now(), agent, static_cast<std::uint16_t>(warp.thread()),
                                    kind};
  block.last_copies[agent] = record;
  return {record, std::move(after)};
}

void count_traffic(const Transfer& transfer, s64& bytes, s64& sectors) {
  u64 last = 0;
  for (const Piece& piece : transfer.pieces) {
    if (piece.inside == 0) continue;
    bytes += piece.inside;
    if (std::exchange(last, piece.global / 32) != piece.global / 32) ++sectors;
  }
}

void load_in_bulk(Warp& warp, const Transfer& transfer, u64 barrier_at) {
  Block& block = *warp.block;
  block.shared.check_barrier(warp.thread(), barrier_at);
  PhaseBarrier& barrier = block.phase_barriers.at(barrier_at);
  const auto operation = start_transfer(warp, barrier.agent(), SharedMemory::bulk_load);
  for (const Piece& piece : transfer.pieces) {
    std::array<std::byte, chunk_bytes> data{};
    if (piece.inside > 0) {
      std::memcpy(data.data(), block.global.read(piece.global, piece.inside), piece.inside);
      block.races.read(piece.global, piece.inside);
    }
    block.shared.write_chunk(operation, piece.shared, data.data());
  }
  count_traffic(transfer, block.counters.global_bytes_read, block.counters.global_sectors_read);
  const u32 phase = barrier.phase();
  barrier.bring_bytes(warp.thread(), std::ssize(transfer.pieces) * chunk_bytes);
  block.phase_ended |= barrier.phase() != phase;
}

void reduce_piece(GlobalMemory& global, const Piece& piece, const std::byte* data, Token operation,
                  Type type) {
  global.read(piece.global, piece.inside);
  std::byte* const target = global.write(piece.global, piece.inside);
  const int size = type.bytes();
  for (int at = 0; at < piece.inside; at += size) {
    const u64 updated = combine(operation, type, Space::global, extend(load_bits(target + at, size), type),
                                extend(load_bits(data + at, size), type), 0);
    std::memcpy(target + at, &updated, size);
  }
}

void store_in_bulk(Warp& warp, const Transfer& transfer, Token reduction) {
  Block& block = *warp.block;
  if (!reduction.empty() && reduction != "add" && transfer.type.is_floating()) Decoding::refuse();
  Agent& agent = warp.bulk_stores[warp.lane].agent;
  if (agent == 0) agent = block.order.new_agent();
  const auto operation = start_transfer(warp, agent, SharedMemory::bulk_store);
  for (const Piece& piece : transfer.pieces) {
    if (piece.inside == 0) continue;
    const std::byte* const data = block.shared.read_chunk(operation, piece.shared);
    if (reduction.empty()) {
      std::byte* const target = block.global.write(piece.global, piece.inside);
      block.races.write(piece.global, piece.inside, std::memcmp(target, data, piece.inside) == 0);
      std::memcpy(target, data, piece.inside);
    } else {
      reduce_piece(block.global, piece, data, reduction, transfer.type);
    }
  }
  count_traffic(transfer, block.counters.global_bytes_written, block.counters.global_sectors_written);
}

void commit_stores(Warp& warp, Mask lanes) {
  const Time now = warp.block->order.tick();
  warp.for_each(lanes, [&](int lane) { warp.bulk_stores[lane].ends.push_back(now); });
}

Action wait_for_stores(Decoding& decoding) {
  decoding.take("read");
  return [left = parse_number(decoding[0].name)](Warp& warp, Mask lanes) {
    warp.for_each(lanes, [&](int lane) {
      const Groups& stores = warp.bulk_stores[lane];
      if (const u32 over = stores.all_but(left); over > 0 && stores.agent != 0)
        warp.block->order.observe(warp.index, Mask{1} << lane, stores.agent, stores.ends[over - 1]);
    });
  };
}

}  // namespace

Action decode_bulk_copy(Decoding& decoding) {
  if (decoding.opcode() != "cp" || !decoding.take("bulk")) return {};
  if (!decoding.take("async")) Decoding::refuse();
  if (decoding.take("commit_group")) return commit_stores;
  if (decoding.take("wait_group")) return wait_for_stores(decoding);
  decoding.take("L2::cache_hint");
  const bool boxed = decoding.take("tensor");
  if (decoding.take("prefetch")) {
    while (!decoding.take_any({"L2", "global", "tile", "1d", "2d", "3d", "4d", "5d"}).empty()) {
    }
    return [](Warp&, Mask) {};
  }
  const bool loads = decoding.take_space() == Space::shared;
  if (decoding.take_space() != (loads ? Space::global : Space::shared)) Decoding::refuse();
  if (!decoding.take(loads ? "mbarrier::complete_tx::bytes" : "bulk_group")) Decoding::refuse();
  const bool reduces = !loads && decoding.take("reduce");
  const Token reduction = reduces ? decoding.take_any({"add", "min", "max", "and", "or", "xor"}) : Token();
  if (reduces && reduction.empty()) Decoding::refuse();
  decoding.take("noftz");
  const Address shared = decoding.address(loads ? 0 : 1, Space::shared);
  const Plan plan = boxed ? plan_box(decoding, shared, loads ? 1 : 0)
                          : plan_run(decoding, shared, loads ? 1 : 0, reduces ? decoding.take_type() : b32);
  if (!loads) {
    return [=](Warp& warp, Mask lanes) {
      warp.for_each(lanes, [&](int) { store_in_bulk(warp, plan(warp), reduction); });
    };
  }
  decoding.instruction.flow = Flow::yield;
  return [plan, barrier = decoding.address(boxed ? 2 : 3, Space::shared)](Warp& warp, Mask lanes) {
    warp.for_each(lanes, [&](int) { load_in_bulk(warp, plan(warp), shared_address(warp, barrier, 8)); });
  };
}

}  // namespace sdpa::emulator
