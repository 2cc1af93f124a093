// Blocks of queries and of keys: where their rows are in the caller's tensors, and how they are packed.
#pragma once

#include <algorithm>

#include "kernels/cpu/arena.hpp"
#include "kernels/cpu/tiling.hpp"

namespace sdpa::kernels::cpu {

inline Index length_of(Range range) { return range.end - range.begin; }

inline Range common_part(Range left, Range right) {
  const Index begin = std::max(left.begin, right.begin);
  return {begin, std::max(begin, std::min(left.end, right.end))};
}

/// The part of `range` that lies in `within`, counted from the start of `within`.
inline Range relative_to(Range range, Range within) {
  return clamped_range(range.begin - within.begin, range.end - within.begin, length_of(within));
}

/// From the first key that a query of the sequence sees to the last. Pages outside may have been freed.
inline Range live_keys(const Shape& shape, const Sequence& sequence) {
  return {visible_keys(shape, sequence, 0).begin, visible_keys(shape, sequence, sequence.seq_len - 1).end};
}

struct Group {
  Sequence sequence;
  Index kv_head = 0;  ///< The first, in a bundle.
  Index heads = 0;
  Index rows = 0;
  /// In a block under top_k, the keys that its query sees. A Range of keys then counts places in this list.
  const std::int32_t* selected = nullptr;

  Index key_at(Index place) const { return selected != nullptr ? selected[place] : place; }
};

Group group_at(const ForwardParams& params, Index index, Index bundle = 1);

struct QueryRow {
  Index head = 0;
  Index query = 0;
  Range keys;
};

/// Consecutive rows of a group. Under a block mask they are of one head in one row of its blocks, and under
/// top_k of one query.
class QueryBlock {
 public:
  QueryBlock(Arena& arena, const Shape& shape, Index capacity);

  /// Takes as many rows as fit, or as are left: none past the end of the group.
  void select(const ForwardParams& params, const Group& group, Index first_row);

  /// The group's block at a position below Tiling::blocks, which may be empty.
  void select_block(const ForwardParams& params, const Group& group, Index position);

  void select_none() { size_ = 0; }

  const Group& group() const { return group_; }
  Index size() const { return size_; }
  const QueryRow& operator[](Index row) const { return rows_[row]; }

  /// The keys that any of these rows sees. `count` is positive.
  Range keys(Index first, Index count) const {
    return {rows_[first].keys.begin, rows_[first + count - 1].keys.end};
  }
  Range keys() const { return keys(0, size_); }
  /// The first of `keys` that no block mask hides: at most `limit`, and a multiple of `unit` unless their run
  /// ends there. Empty if none is left.
  Range first_piece(Range keys, Index limit, Index unit) const;
  /// The same, cut on a grid that only the sequence decides, so that a row's sums do not depend on its block.
  /// Where `keys` ends as the block's do, the piece may reach further, to keys that other queries of the
  /// sequence see.
  Range first_cell(Range keys, Index limit) const;
  /// Calls use(piece) for all of `keys`.
  template <class Use>
  void for_each_piece(Range keys, Index limit, Index unit, const Use& use) const {
    for (Range piece = first_piece(keys, limit, unit); length_of(piece) > 0;
         piece = first_piece({piece.end, keys.end}, limit, unit))
      use(piece);
  }

  /// The block's rows of a tensor shaped like q. Valid until the next call.
  RowList list(const Shape& shape, const Rows& tensor, Index width) {
    return list_into(addresses_, shape, tensor, width);
  }
  /// Its rows of `out`.
  const RowList& out() const { return out_; }

 private:
  RowList list_into(void** addresses, const Shape& shape, const Rows& tensor, Index width) const;
  void select_query(const ForwardParams& params, const Group& group, Index position);

  Index capacity_;
  QueryRow* rows_;
  void** addresses_;
  void** out_addresses_;
  std::int32_t* selected_;
  RowList out_;
  Group group_;
  Index size_ = 0;
  Range live_;                          ///< Of its sequence.
  const std::uint8_t* kept_ = nullptr;  ///< Its row of the block mask, if it lies in one.
  Index sparse_block_ = 0;
};

/// Lists rows of a tensor shaped like k or v. A list is valid until the next.
class KeyLister {
 public:
  KeyLister(Arena& arena, Index capacity) : addresses_(arena.array<void*>(capacity)) {}

  RowList list(const ForwardParams& params, const Group& group, const Rows& tensor, Index width, Range keys);
  /// For a kernel that reads hidden keys. Pages before the sequence's window may have been freed, and hold
  /// anything, so the first key of the window stands in for those before it.
  RowList list_live(const ForwardParams& params, const Group& group, const Rows& tensor, Index width,
                    Range keys);

 private:
  void** addresses_;
};

/// Collects the rows for a Lookahead.
class Prefetcher {
 public:
  Prefetcher(Arena& arena, Index capacity) : addresses_(arena.array<void*>(capacity)) {}

  void clear() { lookahead_ = {addresses_, addresses_}; }
  void add(const RowList& list) {
    lookahead_.end = std::copy_n(list.rows, list.count, addresses_ + (lookahead_.end - addresses_));
    lookahead_.row_bytes = std::max(lookahead_.row_bytes, list.row_bytes());
  }
  void add(Matrix<float> matrix, Index rows, Index width) {
    void** next = addresses_ + (lookahead_.end - addresses_);
    for (Index row = 0; row < rows; ++row) *next++ = matrix.row(row);
    lookahead_.end = next;
    lookahead_.row_bytes = std::max<Index>(lookahead_.row_bytes, width * sizeof(float));
  }
  void spread_over(Index tiles) { lookahead_.spread_over(tiles); }
  Lookahead* lookahead() { return &lookahead_; }

 private:
  void** addresses_;
  Lookahead lookahead_;
};

/// Packs rows as columns, a vector's worth at a time. Columns up to the next whole vector are zero.
template <class T>
class Transposer {
 public:
  using Pack = void (*)(const RowList& from, Matrix<T> to);

  Transposer(Arena& arena, const Shape& shape)
      : loops_(row_loops<T>()),
        staging_(arena.matrix<T>(loops_.lanes, std::max(shape.head_dim, shape.value_dim))) {}

  /// The rows that the target needs for `words` columns of the source.
  static Index height(Index words) { return round_up(words, 4); }

  void pack(Pack pack_rows, const RowList& from, Index words, Matrix<T> to) const {
    const Index lanes = loops_.lanes;
    for (Index first = 0; first < from.count; first += lanes) {
      const Index count = std::min(lanes, from.count - first);
      pack_rows(from.part(first, count), staging_);
      std::fill(staging_.row(count), staging_.row(lanes), T{0});
      loops_.transpose(staging_, lanes, words, to.from(0, first));
    }
  }

  /// Calls use(first, how many, rows) with `count` columns as rows. The source's height is `width` in whole
  /// vectors.
  template <class Use>
  void unpack(Matrix<T> from, Index width, Index count, const Use& use) const {
    const Index lanes = loops_.lanes;
    const Index padded = round_up(width, lanes);
    std::fill(from.row(width), from.row(padded), T{0});
    for (Index first = 0; first < count; first += lanes) {
      loops_.transpose(from.from(0, first), padded, lanes, staging_);
      use(first, std::min(lanes, count - first), staging_);
    }
  }

 private:
  const RowLoops<T>& loops_;
  Matrix<T> staging_;
};

template <class T>
void clear(Matrix<T> matrix, Index rows) {
  std::fill(matrix.data, matrix.row(rows), T{0});
}

/// Writes `factor` times the rows of a buffer to the caller's tensor.
template <class T>
void write_rows(Matrix<T> from, T factor, const RowList& to) {
  row_loops<T>().narrow(from, &factor, 0, to);
}

/// Zeroes dk and dv of a paged cache, whose unused slots nothing else writes.
void clear_pages(const BackwardParams& params, const Workers& workers);

}  // namespace sdpa::kernels::cpu
