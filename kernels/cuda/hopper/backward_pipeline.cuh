// The backward kernel's tile sizes, its block's share of the work, and the places of all that in shared
// memory.
#pragma once

#include "kernels/cuda/fused/query_sums.hpp"
#include "kernels/cuda/hopper/channel.cuh"
#include "kernels/cuda/hopper/products.cuh"

namespace sdpa::kernels::cuda::hopper {

/// Two warpgroups hold dK and dV. With 128 keys each has 64 of them. With 64, for the widest heads, they
/// share the keys: each takes half of the queries in the scores, and half of the columns in dK and dV.
/// Each also computes half of dQ: 64 of 128 queries, or else half of the columns.
template <class T, int Width, int ValueWidth>
struct BackwardTiling {
  using Element = T;
  static constexpr int width = Width;
  static constexpr int value_width = ValueWidth;
  // These are the largest that the registers hold.
  static constexpr int keys = Width <= 128 ? 128 : 64;
  static constexpr int queries = Width <= 64 ? 128 : 64;
  static constexpr int stages = 2;
  static constexpr int threads = 3 * warpgroup_size;
  static constexpr bool shares_keys = keys == warpgroup_rows;

  static constexpr int own_queries = shares_keys ? queries / 2 : queries;
  static constexpr int dk_columns = shares_keys ? Width / 2 : Width;
  static constexpr int dv_columns = shares_keys ? ValueWidth / 2 : ValueWidth;
  static constexpr int dq_columns = queries == warpgroup_rows ? Width / 2 : Width;
  static SDPA_DEVICE int dq_query(int group) { return dq_columns == Width ? group * warpgroup_rows : 0; }
  static SDPA_DEVICE int dq_column(int group) { return dq_columns == Width ? 0 : group * dq_columns; }
  /// At this width shared memory is full, so a warpgroup's dQ takes the place of its halves of Q and dO.
  static constexpr bool dq_replaces_queries = Width == 256;

  using KeyTile = TileOf<T, keys, Width, dq_columns>;
  using ValueTile = TileOf<T, keys, ValueWidth>;
  using QueryTile = TileOf<T, queries, Width, dk_columns>;
  using GradOutTile = TileOf<T, queries, ValueWidth, dv_columns>;
  /// P or dS, with keys as rows.
  using WeightTile = TileOf<T, keys, queries>;
  using Scores = RegisterTile<16, own_queries>;
};

/// In shared memory, dQ has the strips of query_sums.hpp.
inline constexpr int strip_row_bytes = strip_columns * sizeof(float);
inline constexpr int strip_bytes = warpgroup_rows * strip_row_bytes;

/// Tiles of keys and of queries are both counted back from their ends, for the reason that Task gives.
/// It stays in shared memory, where it takes no registers.
struct KeyTask {
  Sequence sequence;
  int kv_head;
  int first_key;  ///< Negative in a sequence's first tile, unless that is full.
  Span queries;   ///< Those that see some of the keys.
  Span common;    ///< Those that see all of them.
  int query_tiles;

  SDPA_DEVICE Span queries_of(int key, const Scoring& scoring) const {
    const int centred = key - static_cast<int>(sequence.centre_shift);
    return Span{centred - scoring.window_right, centred + scoring.window_left + 1}.clamped(
        key < 0 ? 0 : static_cast<int>(sequence.seq_len));
  }
};

/// The first blocks have the first keys, which most queries see under a causal mask.
template <class Tiles>
SDPA_DEVICE KeyTask key_task_of(const Sequence& sequence, int kv_head, const Scoring& scoring) {
  const int kv_len = static_cast<int>(sequence.kv_len);
  KeyTask task{
      .sequence = sequence,
      .kv_head = kv_head,
      .first_key = kv_len + (static_cast<int>(blockIdx.x) - divide_up(kv_len, Tiles::keys)) * Tiles::keys};
  const Span of_last = task.queries_of(task.first_key + Tiles::keys - 1, scoring);
  task.queries = {task.queries_of(max(task.first_key, 0), scoring).begin, of_last.end};
  task.common = {of_last.begin, task.queries_of(task.first_key, scoring).end};
  task.query_tiles = divide_up(task.queries.end - task.queries.begin, Tiles::queries);
  return task;
}

/// RowTerms, laid out so that a lane reads those of two queries at once.
template <int Queries>
struct TermColumns {
  float maximum[Queries];
  float factor[Queries];
  float delta[Queries];
};

template <class Tiles>
class BackwardPipeline {
  using KeyTile = typename Tiles::KeyTile;
  using ValueTile = typename Tiles::ValueTile;
  using QueryTile = typename Tiles::QueryTile;
  using GradOutTile = typename Tiles::GradOutTile;
  using WeightTile = typename Tiles::WeightTile;
  using Terms = TermColumns<Tiles::queries>;

  static constexpr int task_offset = 3 * Channel::bytes;
  static constexpr int terms_offset = task_offset + sizeof(KeyTask);
  static constexpr int keys_offset =
      divide_up<int>(terms_offset + Tiles::stages * sizeof(Terms), swizzle_bytes) * swizzle_bytes;
  static constexpr int stages_offset = keys_offset + KeyTile::bytes + ValueTile::bytes;
  static constexpr int stage_bytes =
      QueryTile::bytes + GradOutTile::bytes + (Tiles::shares_keys ? 2 : 1) * WeightTile::bytes;
  static constexpr int dq_offset = stages_offset + Tiles::stages * stage_bytes;
  static constexpr int dq_strips = Tiles::dq_columns / strip_columns;

 public:
  static constexpr int shared_bytes =
      swizzle_bytes + dq_offset + (Tiles::dq_replaces_queries ? 0 : 2 * dq_strips * strip_bytes);

  /// K and V, which are loaded once.
  SDPA_DEVICE Channel keys() const { return {arena_.address(0)}; }
  /// Q, dO and the terms. A stage's dS and P are free when these are.
  SDPA_DEVICE Channel queries() const { return {arena_.address(Channel::bytes)}; }
  /// Each warpgroup has one buffer for dQ, whose phases alternate as the two stages do.
  SDPA_DEVICE Channel dq() const { return {arena_.address(2 * Channel::bytes)}; }
  static SDPA_DEVICE Cursor dq_turn(int group, Cursor at) {
    static_assert(Tiles::stages == 2);
    return {group, at.stage};
  }

  SDPA_DEVICE const KeyTask& task() const { return *arena_.pointer<KeyTask>(task_offset); }
  SDPA_DEVICE Terms& terms(Cursor at) const { return arena_.pointer<Terms>(terms_offset)[at.stage]; }
  SDPA_DEVICE KeyTile k() const { return {arena_.address(keys_offset)}; }
  SDPA_DEVICE ValueTile v() const { return {k().address + KeyTile::bytes}; }
  SDPA_DEVICE QueryTile q(Cursor at) const {
    return {arena_.address(stages_offset + at.stage * stage_bytes)};
  }
  SDPA_DEVICE GradOutTile grad_out(Cursor at) const { return {q(at).address + QueryTile::bytes}; }
  SDPA_DEVICE WeightTile gradients(Cursor at) const { return {grad_out(at).address + GradOutTile::bytes}; }
  /// Only where the warpgroups share their keys.
  SDPA_DEVICE WeightTile weights(Cursor at) const { return {gradients(at).address + WeightTile::bytes}; }
  SDPA_DEVICE std::uint32_t dq_strip(int group, Cursor at, int strip) const {
    if constexpr (Tiles::dq_replaces_queries) {
      constexpr int half = dq_strips / 2;
      static_assert(2 * half * strip_bytes == QueryTile::bytes && QueryTile::bytes == GradOutTile::bytes);
      return q(at).address + (group * half + strip + (strip < half ? 0 : half)) * strip_bytes;
    } else {
      return arena_.address(dq_offset + (group * dq_strips + strip) * strip_bytes);
    }
  }

  /// The whole block calls this first.
  SDPA_DEVICE void create(const Sequence& sequence, int kv_head, const Scoring& scoring) const {
    if (thread_index() == 0) {
      *arena_.pointer<KeyTask>(task_offset) = key_task_of<Tiles>(sequence, kv_head, scoring);
      keys().create(0, 1, 1);
      constexpr int warps = warpgroup_size / warp_size;
      for (int stage = 0; stage < Tiles::stages; ++stage)
        queries().create(stage, 2, 2 * (Tiles::dq_replaces_queries ? warps + 1 : warps));
      for (int group = 0; group < 2; ++group) dq().create(group, warps, 1);
      ptx::fence_async_proxy();
    }
    __syncthreads();
  }

  /// Calls visit(head, first query, stage) for each tile of queries, in each head of the block's group.
  template <class Visit>
  SDPA_DEVICE void for_each_tile(const FusedArguments& arguments, Visit visit) const {
    // The shuffle tells the compiler that all lanes loop alike.
    const int tiles = __shfl_sync(all_lanes, task().query_tiles, 0);
    const int end_head = (task().kv_head + 1) * arguments.group.value;
    Cursor at;
#pragma unroll 1
    for (int head = end_head - arguments.group.value, left = tiles; tiles > 0 && head < end_head;) {
      visit(head, task().queries.end - left * Tiles::queries, at);
      at.advance(Tiles::stages);
      head += left == 1 ? 1 : 0;
      left = left == 1 ? tiles : left - 1;
    }
  }

 private:
  Arena arena_;
};

}  // namespace sdpa::kernels::cuda::hopper
