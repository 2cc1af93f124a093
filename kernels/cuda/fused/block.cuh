// A block's share of the work: its tile sizes, its rows of each tensor, and the positions that they see.
#pragma once

#include "kernels/common/visibility.hpp"
#include "kernels/cuda/fused/arguments.hpp"
#include "kernels/cuda/fused/passes.hpp"
#include "kernels/cuda/tile/transfer.cuh"

namespace sdpa::kernels::cuda {

/// What a kernel can do. Each level includes those before it, and costs registers.
enum class Level : std::uint8_t {
  plain,      ///< Causal masks, windows, sinks, ragged batches; a positive scale.
  options,    ///< Any scale, softcap, ALiBi, dropout, pages, structured masks, 8-bit caches.
  any,        ///< Mask tensors, any head size, any alignment, any narrower type, a type for V.
  gathering,  ///< In a forward pass: top_k and nvfp4.
};

/// Each warp owns `WarpRows` rows (queries or keys), and the block streams past them `Streamed` rows of the
/// other kind at a time. Tiles are `Width` wide; a warp writes a `Slice` of the output's columns. `Resident`
/// blocks fit in a multiprocessor's registers. A block has `Teams` times `Warps` warps: each team computes
/// the same scores from the same tiles, for another slice.
template <class T, Level Abilities, int Width, int Warps, int WarpRows, int Streamed, int Resident,
          int Slice = Width, int Teams = 1>
struct Tiling {
  using Element = T;
  static constexpr bool has_options = Abilities != Level::plain;
  static constexpr bool takes_any = Abilities >= Level::any;
  static constexpr bool gathers = Abilities == Level::gathering;
  static constexpr int width = Width;
  static constexpr int slice = Slice;
  static constexpr int teams = Teams;
  static constexpr int threads = Teams * Warps * warp_size;
  static constexpr int warp_rows = WarpRows;
  static constexpr int owned = Warps * WarpRows;
  static constexpr int streamed = Streamed;
  static constexpr int resident = Resident;

  using OwnedTile = SharedTile<T, owned, Width>;
  using StreamedTile = SharedTile<T, Streamed, Width>;
  using Scores = RegisterTile<WarpRows, Streamed>;
  using Output = RegisterTile<WarpRows, Slice>;

  /// The warp's first row in an owned tile.
  static SDPA_DEVICE int warp_row() {
    return Warps == 1 ? 0 : (Teams == 1 ? warp_index() : warp_index() % Warps) * WarpRows;
  }
  /// The warp's first column among the block's.
  static SDPA_DEVICE int warp_column() { return Teams == 1 ? 0 : warp_index() / Warps * Slice; }

  template <int SharedBytes>
  static FusedKernel describe(Entry<FusedArguments> entry) {
    static_assert(SharedBytes <= 99 * 1024, "sm_86, sm_89 and sm_120 give a block no more");
    return {entry, {threads, SharedBytes}, owned, streamed, teams * slice, resident};
  }
};

SDPA_DEVICE char* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<char*>(dynamic_shared);
}

/// As Range, but in 32 bits, because some stay in registers through the main loop.
struct Span {
  int begin;
  int end;

  SDPA_DEVICE Span within(Span bounds) const { return {max(begin, bounds.begin), min(end, bounds.end)}; }

  SDPA_DEVICE Span clamped(int length) const {
    const int first = min(max(begin, 0), length);
    return {first, max(min(end, length), first)};
  }
};

/// The positions that a tile's rows see.
struct Reach {
  Span by_some;
  Span by_all;

  SDPA_DEVICE Reach(Span of_first, Span of_last)
      : by_some{of_first.begin, of_last.end}, by_all{of_last.begin, of_first.end} {}

  SDPA_DEVICE bool hides_any(int first, int count) const {
    return first < by_all.begin || first + count > by_all.end;
  }
};

/// A row's number in `row_statistics` and in the workspace.
SDPA_DEVICE std::int64_t row_number(const Shape& shape, const Sequence& sequence, int head, int query) {
  return head * shape.total_queries + sequence.first_query + query;
}

/// A block serves one group of heads of one sequence: as a rule, all those of a KV head. The group's queries
/// are the rows of one matrix, query by query and within that head by head, so that they share every read of
/// K and V.
template <class Tiles>
struct Block {
  using T = typename Tiles::Element;

  const FusedArguments& arguments;
  Origin origin;
  Sequence sequence;
  int group_index;
  int tile;
  int split;
  int first_column = 0;

  SDPA_DEVICE Block(const FusedArguments& given, Origin where, int task = static_cast<int>(blockIdx.x))
      : arguments(given),
        origin(where),
        sequence(sequence_at(given.params.forward, origin.entry())),
        group_index(origin.head()) {
    if constexpr (Tiles::takes_any || Tiles::slice < Tiles::width) {
      first_column = given.slices.remainder(task) * Tiles::teams * Tiles::slice + Tiles::warp_column();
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
  SDPA_DEVICE int first_head() const { return group_index * arguments.group.value; }
  SDPA_DEVICE int kv_head() const {
    return Tiles::has_options ? arguments.groups_per_kv_head.quotient(group_index) : group_index;
  }
  SDPA_DEVICE bool aligned() const { return !Tiles::takes_any || arguments.aligned; }

  /// Each query then has keys of its own, so a block has only the heads of one.
  SDPA_DEVICE bool picks_keys() const { return Tiles::gathers && shape().top_k > 0; }
  SDPA_DEVICE int only_query() const { return arguments.tiles_per_query.quotient(tile); }

  /// The end of the rows that the block may own.
  SDPA_DEVICE int group_height() const {
    return (picks_keys() ? min(seq_len(), only_query() + 1) : seq_len()) * arguments.group.value;
  }
  SDPA_DEVICE int query_of(int row) const { return arguments.group.quotient(row); }
  SDPA_DEVICE int head_of(int row) const { return first_head() + arguments.group.remainder(row); }
  SDPA_DEVICE std::int64_t number_of(int row) const {
    return row_number(shape(), sequence, head_of(row), query_of(row));
  }

  /// The last tiles see the most keys under a causal mask, so they start first.
  SDPA_DEVICE int first_query_row() const {
    if (!picks_keys()) return (arguments.tiles - 1 - tile) * Tiles::owned;
    return only_query() * arguments.group.value + arguments.tiles_per_query.remainder(tile) * Tiles::owned;
  }
  SDPA_DEVICE int first_key() const { return tile * Tiles::owned; }

  SDPA_DEVICE bool has_structure() const { return Tiles::has_options && arguments.structure.any; }

  /// The positions that share both a chunk and a document with this one.
  SDPA_DEVICE Span segment_of(int position) const {
    const Structure& structure = arguments.structure;
    constexpr int far = 2 * max_extent;
    Span segment{-far, far};
    if (structure.chunked) {
      if (position < 0) return {0, 0};
      segment.begin = position - structure.chunk_size.remainder(position);
      segment.end = segment.begin + structure.chunk_size.value;
    }
    if (shape().documents == 0) return segment;
    const std::int32_t* offsets = params().document_offsets;
    int first = 0;
#pragma unroll 1
    for (int end = static_cast<int>(shape().documents); end - first > 1;) {
      const int middle = (first + end) >> 1;
      const bool is_later = __ldg(offsets + middle) > position;
      first = is_later ? first : middle;
      end = is_later ? middle : end;
    }
    return segment.within({__ldg(offsets + first), __ldg(offsets + first + 1)});
  }

  /// As visible_keys.
  SDPA_DEVICE Span keys_of(int query) const {
    const int centre = query + centre_shift();
    Span keys{centre - arguments.scoring.window_left, centre + arguments.scoring.window_right + 1};
    if (has_structure()) {
      const int prefix_len = arguments.structure.prefix_len;
      if (prefix_len > 0) keys.end = min(keys.end, max(prefix_len, centre + 1));
      keys = keys.within(segment_of(centre));
    }
    return keys.clamped(kv_len());
  }

  /// The queries that see a key. Both ends grow with `key`.
  SDPA_DEVICE Span queries_of(int key) const {
    Span centres{key - arguments.scoring.window_right, key + arguments.scoring.window_left + 1};
    if (has_structure()) {
      const int prefix_len = arguments.structure.prefix_len;
      if (prefix_len > 0 && key >= prefix_len) centres.begin = key;
      centres = centres.within(segment_of(key));
    }
    return Span{centres.begin - centre_shift(), centres.end - centre_shift()}.clamped(seq_len());
  }

  SDPA_DEVICE Reach reach_of_queries() const {
    const int first = first_query_row();
    return {keys_of(query_of(first)), keys_of(query_of(min(first + Tiles::owned, group_height()) - 1))};
  }
  SDPA_DEVICE Reach reach_of_keys() const {
    return {queries_of(first_key()), queries_of(min(first_key() + Tiles::owned, kv_len()) - 1)};
  }

  SDPA_DEVICE PickedRows picked_keys() const {
    if (!picks_keys()) return {};
    const Span visible = keys_of(only_query());
    return {key_indices_of(params(), sequence, kv_head(), only_query()), arguments.named_keys.block,
            static_cast<int>(shape().top_k * shape().top_k_block), visible.begin, visible.end};
  }

  static SDPA_DEVICE bool is_nvfp4(Element stored) { return Tiles::gathers && stored == Element::nvfp4; }

  static SDPA_DEVICE char* address_in(const Rows& rows, std::int64_t offset, Element stored) {
    if (is_nvfp4(stored)) return static_cast<char*>(rows.data) + (offset >> 4) * 9;
    if (stored != element_of<T>) return static_cast<char*>(rows.data) + offset * narrow_bytes(stored);
    return reinterpret_cast<char*>(static_cast<T*>(rows.data) + offset);
  }

  /// One head of q or grad_out, up to query `end`.
  SDPA_DEVICE GlobalRows<T> head_rows(const Rows& rows, int width, int head, int end) const {
    char* base = address_in(rows, query_offset(shape(), rows, sequence, head, 0), element_of<T>);
    return {base, rows.row_stride, end, width, aligned()};
  }

  /// The whole group's q, out, grad_out or dq. Where `stored` is left out, no code is compiled to convert it.
  SDPA_DEVICE GlobalRows<T> group_rows(const Rows& rows, int width, Element stored = element_of<T>) const {
    char* base = address_in(rows, query_offset(shape(), rows, sequence, first_head(), 0), stored);
    return {base, rows.head_stride, group_height(),  width,   aligned(),
            true, arguments.group,  rows.row_stride, nullptr, stored};
  }

  /// k, v, dk or dv, up to key `end`; or the picked keys, up to that slot.
  SDPA_DEVICE GlobalRows<T> key_rows(const Rows& rows, int width, int end,
                                     Element stored = element_of<T>) const {
    const bool paged = Tiles::has_options && shape().page_size != 0;
    const std::int64_t start =
        shape().ragged ? sequence.first_key * rows.row_stride : sequence.index * rows.batch_stride;
    char* base = address_in(rows, kv_head() * rows.head_stride + (paged ? 0 : start), stored);
    const std::int32_t* pages = params().block_table + sequence.index * params().block_table_stride;
    return {base,
            rows.row_stride,
            end,
            width,
            aligned(),
            paged,
            arguments.page_size,
            rows.batch_stride,
            pages,
            stored,
            0,
            is_nvfp4(stored),
            picked_keys()};
  }

  /// Writes the warp's part of the result for the owned rows, from `first_row`. Overwrites its part of
  /// `staging`.
  SDPA_DEVICE void store(const typename Tiles::Output& output, typename Tiles::OwnedTile staging,
                         const GlobalRows<T>& target, int first_row) const {
    const int row = first_row + Tiles::warp_row();
    staging.data += Tiles::warp_column() * sizeof(T);
    if (row < target.height) store_tile(output, staging, Tiles::warp_row(), target, row, first_column);
  }
};

}  // namespace sdpa::kernels::cuda
