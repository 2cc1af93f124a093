// The forward pass around a kernel that works on one block of queries: it hands out blocks, splits their keys
// among threads where there are too few blocks, and normalises the rows.
#pragma once

#include "kernels/cpu/scoring.hpp"

namespace sdpa::kernels::cpu {

/// What the forward pass saves of a row.
struct RowStatistics {
  float maximum;
  float inverse_sum;
};

inline RowStatistics& statistics_of(const ForwardParams& params, const QueryBlock& block, Index row) {
  const Index query = block.group().sequence.first_query + block[row].query;
  return static_cast<RowStatistics*>(
      params.row_statistics)[block[row].head * params.shape.total_queries + query];
}

/// The results of blocks over parts of their keys.
struct Partials {
  Matrix<float> values;
  Softmax<float>* softmaxes = nullptr;

  Partials from(Index row) const { return {values.from(row), softmaxes + row}; }
};

/// Takes the rows of a block as they are finished, for `out` or, if there are any, for the partial results.
class Output {
 public:
  Output(const ForwardParams& params, const QueryBlock& block, Partials partials = {});

  /// `values` is the weighted sum of the values, not yet divided, and padded to whole vectors.
  void put(Index row, const float* values, Softmax<float> softmax) const;
  /// Puts the rows of `splits` results, `stride` rows apart, merged in order.
  void put_merged(Partials results, Index splits, Index stride) const;

 private:
  const ForwardParams& params_;
  const QueryBlock& block_;
  const RowLoops<float>& loops_;
  Partials partials_;
  float exponent_factor_, keep_factor_;
};

/// A Worker has tiling(shape, threads), a constructor (arena, shape, tiling), a QueryBlock `block`, and
/// attend(params, keys, output).
template <class Worker>
class ForwardPass {
 public:
  ForwardPass(Arena& arena, const Shape& shape, int threads)
      : tiling_(Worker::tiling(shape, threads)),
        blocks_(group_count(shape) * tiling_.blocks),
        splits_(choose_splits(blocks_, threads, shape.kv_len / least_split)),
        workers_(arena, threads, shape, tiling_) {
    if (splits_ == 1) return;
    const Index rows = blocks_ * splits_ * tiling_.rows;
    partials_ = {arena.matrix<float>(rows, shape.value_dim), arena.array<Softmax<float>>(rows)};
  }

  void run(const ForwardParams& params, const Workers& workers) const {
    workers.run(blocks_ * splits_, [&](Index task, int thread) {
      Worker worker = workers_.make(thread, params.shape, tiling_);
      if (!select(params, task / splits_, worker.block)) return;
      const Range keys = worker.block.keys();
      if (splits_ == 1) return worker.attend(params, keys, Output(params, worker.block));
      const Index share = divide_up(length_of(keys), splits_);
      const Index begin = keys.begin + task % splits_ * share;
      worker.attend(params, clamped_range(begin, begin + share, keys.end),
                    Output(params, worker.block, partials_.from(task * tiling_.rows)));
    });
    if (splits_ == 1) return;
    workers.run(blocks_, [&](Index task, int thread) {
      Worker worker = workers_.make(thread, params.shape, tiling_);
      if (!select(params, task, worker.block)) return;
      Output(params, worker.block)
          .put_merged(partials_.from(task * splits_ * tiling_.rows), splits_, tiling_.rows);
    });
  }

 private:
  /// Fewer keys than this take less time than handing them to another thread.
  static constexpr Index least_split = 256;

  /// A group's last block comes first: under a causal mask it is the longest, and short ones even out the
  /// end.
  bool select(const ForwardParams& params, Index index, QueryBlock& block) const {
    const Index position = tiling_.blocks - 1 - index % tiling_.blocks;
    block.select(params, group_at(params, index / tiling_.blocks), position * tiling_.rows);
    return block.size() > 0;
  }

  Tiling tiling_;
  Index blocks_, splits_;
  PerThread<Worker> workers_;
  Partials partials_;
};

}  // namespace sdpa::kernels::cpu
