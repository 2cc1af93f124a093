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

  /// `values` has the weighted sums of `count` rows, not yet divided.
  void put(Index first, Index count, Matrix<float> values, const Softmax<float>* softmaxes) const;
  /// Puts the rows of `splits` results, `stride` rows apart, merged in order.
  void put_merged(Partials results, Index splits, Index stride) const;

 private:
  /// Saves the statistics, and returns what the row is multiplied by.
  float finish(Index row, Softmax<float> softmax) const;

  const ForwardParams& params_;
  const QueryBlock& block_;
  const RowLoops<float>& loops_;
  Partials partials_;
  float exponent_factor_, value_factor_;
};

/// A block's work, and the block that the same thread does next, which may be empty.
struct Job {
  const ForwardParams& params;
  QueryBlock& block;
  Range keys;
  Output output;
  QueryBlock& upcoming;
};

/// Lists what a job reads and writes after its current keys: the `next` ones or, if there are none, its
/// output and the start of the upcoming block.
void look_ahead(const Job& job, Range next, Index key_block, KeyLister& lister, Prefetcher& prefetcher);
inline Index look_ahead_capacity(const Tiling& tiling) { return 2 * (tiling.rows + tiling.keys); }

/// What one thread keeps.
template <class Worker>
struct Scratch {
  Scratch(Arena& arena, const Shape& shape, const Tiling& tiling)
      : block(arena, shape, tiling.rows), upcoming(arena, shape, tiling.rows), worker(arena, shape, tiling) {}

  QueryBlock block, upcoming;
  Worker worker;
};

/// A Worker has tiling(shape, threads), a constructor (arena, shape, tiling), and attend(job).
template <class Worker>
class ForwardPass {
 public:
  ForwardPass(Arena& arena, const Shape& shape, int threads)
      : tiling_(fitted_to_sparsity(shape, Worker::tiling(shape, threads))),
        blocks_(group_count(shape) / tiling_.bundle * tiling_.blocks),
        splits_(choose_key_splits(shape, blocks_, threads)),
        run_length_(std::clamp<Index>(blocks_ / (Index{8} * threads), 1, 16)),
        runs_(run_length_ == 1 ? 0 : blocks_ / run_length_ - threads),
        scratch_(arena, threads, shape, tiling_) {
    if (splits_ == 1) return;
    const Index rows = blocks_ * splits_ * tiling_.rows;
    partials_ = {arena.matrix<float>(rows, shape.value_dim), arena.array<Softmax<float>>(rows)};
  }

  void run(const ForwardParams& given, const Workers& workers) const {
    const ForwardParams params = with_units_in_scale(given);
    if (splits_ > 1) return run_split(params, workers);
    // A thread that knows its next block can fetch it early, so most tasks are runs of blocks. The last are
    // single blocks, which even out the end.
    workers.run(blocks_ - runs_ * (run_length_ - 1), [&](Index task, int thread) {
      Scratch<Worker> scratch = scratch_.make(thread, params.shape, tiling_);
      const Index first = task + std::min(task, runs_) * (run_length_ - 1);
      const Index end = first + (task < runs_ ? run_length_ : 1);
      select(params, first, scratch.upcoming);
      for (Index index = first; index < end; ++index) {
        std::swap(scratch.block, scratch.upcoming);
        scratch.upcoming.select_none();
        if (index + 1 < end) select(params, index + 1, scratch.upcoming);
        if (scratch.block.size() == 0) continue;
        scratch.worker.attend(
            {params, scratch.block, scratch.block.keys(), Output(params, scratch.block), scratch.upcoming});
      }
    });
  }

 private:
  void run_split(const ForwardParams& params, const Workers& workers) const {
    workers.run(blocks_ * splits_, [&](Index task, int thread) {
      Scratch<Worker> scratch = scratch_.make(thread, params.shape, tiling_);
      if (!select(params, task / splits_, scratch.block)) return;
      const Range keys = scratch.block.keys();
      const Index share = round_up(divide_up(length_of(keys), splits_), 64);  // Whole pages, as a rule.
      const Index begin = keys.begin + task % splits_ * share;
      scratch.worker.attend({params, scratch.block, clamped_range(begin, begin + share, keys.end),
                             Output(params, scratch.block, partials_.from(task * tiling_.rows)),
                             scratch.upcoming});
    });
    workers.run(blocks_, [&](Index task, int thread) {
      Scratch<Worker> scratch = scratch_.make(thread, params.shape, tiling_);
      if (!select(params, task, scratch.block)) return;
      Output(params, scratch.block)
          .put_merged(partials_.from(task * splits_ * tiling_.rows), splits_, tiling_.rows);
    });
  }

  /// A group's last block comes first: under a causal mask it is the longest, and short ones even out the
  /// end.
  bool select(const ForwardParams& params, Index index, QueryBlock& block) const {
    const Index position = tiling_.blocks - 1 - index % tiling_.blocks;
    block.select_block(params, group_at(params, index / tiling_.blocks, tiling_.bundle), position);
    return block.size() > 0;
  }

  Tiling tiling_;
  Index blocks_, splits_, run_length_, runs_;
  PerThread<Scratch<Worker>> scratch_;
  Partials partials_;
};

}  // namespace sdpa::kernels::cpu
