// A block's share of the work: its tile sizes, its rows of each tensor, and the positions that they see.
#pragma once

#include "kernels/common/visibility.hpp"
#include "kernels/cuda/fused/arguments.hpp"
#include "kernels/cuda/fused/passes.hpp"
#include "kernels/cuda/tile/transfer.cuh"

namespace sdpa::kernels::cuda {

/// What a kernel can do. Each level includes those before it, and costs registers.
enum class Level : std::uint8_t {
  plain,    ///< Causal masks, windows, sinks, ragged batches; a positive scale.
  options,  ///< Any scale, softcap, ALiBi, dropout, pages.
  any,      ///< Mask tensors, any head size, any alignment.
};

/// Each warp owns `WarpRows` rows (queries or keys), and the block streams past them `Streamed` rows of the
/// other kind at a time. Tiles are `Width` wide; a block writes a `Slice` of the output's columns. `Resident`
/// blocks fit in a multiprocessor's registers.
template <class T, Level Abilities, int Width, int Warps, int WarpRows, int Streamed, int Resident,
          int Slice = Width>
struct Tiling {
  using Element = T;
  static constexpr bool has_options = Abilities != Level::plain;
  static constexpr bool takes_any = Abilities == Level::any;
  static constexpr int width = Width;
  static constexpr int slice = Slice;
  static constexpr int threads = Warps * warp_size;
  static constexpr int warp_rows = WarpRows;
  static constexpr int owned = Warps * WarpRows;
  static constexpr int streamed = Streamed;
  static constexpr int resident = Resident;

  using OwnedTile = SharedTile<T, owned, Width>;
  using StreamedTile = SharedTile<T, Streamed, Width>;
  using Scores = RegisterTile<WarpRows, Streamed>;
  using Output = RegisterTile<WarpRows, Slice>;

  /// The warp's first row in an owned tile.
  static SDPA_DEVICE int warp_row() { return Warps == 1 ? 0 : warp_index() * WarpRows; }

  template <int SharedBytes>
  static FusedKernel describe(Entry<FusedArguments> entry) {
    static_assert(SharedBytes <= 99 * 1024, "sm_86, sm_89 and sm_120 give a block no more");
    return {entry, {threads, SharedBytes}, owned, streamed, slice, resident};
  }
};

SDPA_DEVICE char* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<char*>(dynamic_shared);
}

struct Span {
  int begin;
  int end;
};

/// The keys that each query sees, or the queries that see each key. As visibility.hpp, but in 32 bits,
/// because it stays in registers through the main loop.
struct Band {
  int shift;
  int before;
  int after;
  int length;

  SDPA_DEVICE Span of(int position) const {
    const int begin = min(max(position + shift - before, 0), length);
    return {begin, max(min(position + shift + after + 1, length), begin)};
  }
};

/// The positions that a tile's rows see.
struct Reach {
  Span by_some;
  Span by_all;

  SDPA_DEVICE Reach(const Band& band, int first, int last)
      : by_some{band.of(first).begin, band.of(last).end}, by_all{band.of(last).begin, band.of(first).end} {}

  SDPA_DEVICE bool hides_any(int first, int count) const {
    return first < by_all.begin || first + count > by_all.end;
  }
};

/// A row's number in `row_statistics` and in the workspace.
SDPA_DEVICE std::int64_t row_number(const Shape& shape, const Sequence& sequence, int head, int query) {
  return head * shape.total_queries + sequence.first_query + query;
}

/// A block serves one KV head of one sequence. The queries of that head's group are the rows of one matrix,
/// query by query and within that head by head, so that they share every read of K and V.
template <class Tiles>
struct Block {
  using T = typename Tiles::Element;

  const FusedArguments& arguments;
  Origin origin;
  Sequence sequence;
  int kv_head;
  int tile;
  int split;
  int first_column = 0;

  SDPA_DEVICE Block(const FusedArguments& given, Origin where, int task = static_cast<int>(blockIdx.x))
      : arguments(given),
        origin(where),
        sequence(sequence_at(given.params.forward, origin.entry())),
        kv_head(origin.head()) {
    if constexpr (Tiles::takes_any || Tiles::slice < Tiles::width) {
      first_column = given.slices.remainder(task) * Tiles::slice;
      task = given.slices.quotient(task);
    }
    tile = given.splits.quotient(task);
    split = given.splits.remainder(task);
  }

  /// An equal block, for code after the main loop: what it needs then takes no registers during the loop.
  SDPA_DEVICE Block recomputed() const {
    const int zero = ptx::recomputed(0);
    return {arguments,
            {origin.first_head + zero, origin.first_entry + zero},
            static_cast<int>(blockIdx.x) + zero};
  }

  SDPA_DEVICE const ForwardParams& params() const { return arguments.params.forward; }
  SDPA_DEVICE const Shape& shape() const { return params().shape; }
  SDPA_DEVICE int seq_len() const { return static_cast<int>(sequence.seq_len); }
  SDPA_DEVICE int kv_len() const { return static_cast<int>(sequence.kv_len); }
  SDPA_DEVICE int head_dim() const { return static_cast<int>(shape().head_dim); }
  SDPA_DEVICE int value_dim() const { return static_cast<int>(shape().value_dim); }
  SDPA_DEVICE int centre_shift() const { return static_cast<int>(sequence.centre_shift); }
  SDPA_DEVICE int first_head() const { return kv_head * arguments.group.value; }
  SDPA_DEVICE bool aligned() const { return !Tiles::takes_any || arguments.aligned; }

  SDPA_DEVICE int group_height() const { return seq_len() * arguments.group.value; }
  SDPA_DEVICE int query_of(int row) const { return arguments.group.quotient(row); }
  SDPA_DEVICE int head_of(int row) const { return first_head() + arguments.group.remainder(row); }
  SDPA_DEVICE std::int64_t number_of(int row) const {
    return row_number(shape(), sequence, head_of(row), query_of(row));
  }

  /// The last tiles see the most keys under a causal mask, so they start first.
  SDPA_DEVICE int first_query_row() const { return (arguments.tiles - 1 - tile) * Tiles::owned; }
  SDPA_DEVICE int first_key() const { return tile * Tiles::owned; }

  SDPA_DEVICE Band key_band() const {
    return {centre_shift(), arguments.scoring.window_left, arguments.scoring.window_right, kv_len()};
  }
  SDPA_DEVICE Band query_band() const {
    return {-centre_shift(), arguments.scoring.window_right, arguments.scoring.window_left, seq_len()};
  }
  SDPA_DEVICE Reach reach_of_queries() const {
    const int first = first_query_row();
    return {key_band(), query_of(first), query_of(min(first + Tiles::owned, group_height()) - 1)};
  }

  /// One head of q or grad_out, up to query `end`.
  SDPA_DEVICE GlobalRows<T> head_rows(const Rows& rows, int width, int head, int end) const {
    T* base = static_cast<T*>(rows.data) + query_offset(shape(), rows, sequence, head, 0);
    return {base, rows.row_stride, end, width, aligned()};
  }

  /// The whole group's q, out, grad_out or dq.
  SDPA_DEVICE GlobalRows<T> group_rows(const Rows& rows, int width) const {
    T* base = static_cast<T*>(rows.data) + query_offset(shape(), rows, sequence, first_head(), 0);
    return {base, rows.head_stride, group_height(), width, aligned(), true, arguments.group, rows.row_stride};
  }

  /// k, v, dk or dv, up to key `end`.
  SDPA_DEVICE GlobalRows<T> key_rows(const Rows& rows, int width, int end) const {
    const bool paged = Tiles::has_options && shape().page_size != 0;
    const std::int64_t start =
        shape().ragged ? sequence.first_key * rows.row_stride : sequence.index * rows.batch_stride;
    T* base = static_cast<T*>(rows.data) + kv_head * rows.head_stride + (paged ? 0 : start);
    const std::int32_t* pages = params().block_table + sequence.index * params().block_table_stride;
    return {base, rows.row_stride, end, width, aligned(), paged, arguments.page_size, rows.batch_stride,
            pages};
  }

  /// Writes the warp's part of the result for the owned rows, from `first_row`. Overwrites its part of
  /// `staging`.
  SDPA_DEVICE void store(const typename Tiles::Output& output, typename Tiles::OwnedTile staging,
                         const GlobalRows<T>& target, int first_row) const {
    const int row = first_row + Tiles::warp_row();
    if (row < target.height) store_tile(output, staging, Tiles::warp_row(), target, row, first_column);
  }
};

}  // namespace sdpa::kernels::cuda
