// The backward pass around a kernel that works on one block of queries. A task owns float sums for all of a
// group's dK and dV, so nothing is added atomically and the result does not depend on timing. Where there are
// too few groups, several tasks take a group's blocks in turn, and their sums are added in order.
#pragma once

#include "kernels/cpu/forward_pass.hpp"

namespace sdpa::kernels::cpu {

/// One row for each key, before the scale and dropout's factor.
struct KeyGradients {
  Matrix<float> dk, dv;

  KeyGradients from(Index key) const { return {dk.from(key), dv.from(key)}; }
};

/// Under top_k, a block's sums have a row for each place in its list of keys.
class SelectedGradients {
 public:
  SelectedGradients(Arena& arena, const Shape& shape);

  KeyGradients cleared(const QueryBlock& block) const;
  void add_to(KeyGradients sums, const QueryBlock& block) const;

 private:
  KeyGradients own_;
};

/// Computes delta, the dot product of a row of out with its gradient.
class Deltas {
 public:
  Deltas(Arena& arena, const Shape& shape, const Operands& operands);

  /// Sums in the order of the product that gives the weights' gradients. Where one key has all the weight,
  /// the two then cancel exactly, however large the values.
  void compute(const BackwardParams& params, QueryBlock& block, float* deltas) const;

 private:
  const Operands& operands_;
  Index lanes_, words_;
  Transposer<float> transposer_;
  Matrix<float> rows_, columns_, square_;
};

/// Adds up `splits` sums, kv_len rows apart, and writes those of `keys` to dk and dv.
void write_key_gradients(const BackwardParams& params, const Group& group, KeyGradients sums, Index splits,
                         Range keys);

/// A Worker has tiling(shape, threads), a constructor (arena, shape, tiling), and
/// differentiate(params, block, sums), which writes the block's dq.
template <class Worker>
class BackwardPass {
 public:
  BackwardPass(Arena& arena, const Shape& shape, int threads)
      : tiling_(fitted_to_sparsity(shape, Worker::tiling(shape, threads))),
        splits_(choose_splits(shape, group_count(shape), threads, tiling_.blocks)),
        tasks_(group_count(shape) * splits_),
        sums_by_task_(splits_ > 1 || tasks_ <= threads),
        scratch_(arena, threads, shape, tiling_),
        selected_sums_(arena, threads, shape) {
    const Index rows = saturating_product(sums_by_task_ ? tasks_ : threads, shape.kv_len);
    sums_ = {arena.matrix<float>(rows, shape.head_dim), arena.matrix<float>(rows, shape.value_dim)};
  }

  void run(const BackwardParams& params, const Workers& workers) const {
    const ForwardParams& forward = params.forward;
    const Shape& shape = forward.shape;
    clear_pages(params, workers);
    workers.run(tasks_, [&](Index task, int thread) {
      const Group group = group_at(forward, task / splits_);
      const KeyGradients sums = sums_.from((sums_by_task_ ? task : thread) * shape.kv_len);
      clear(sums.dk, group.sequence.kv_len);
      clear(sums.dv, group.sequence.kv_len);
      Scratch<Worker> scratch = scratch_.make(thread, shape, tiling_);
      for (Index position = task % splits_; position < tiling_.blocks; position += splits_) {
        scratch.block.select_block(forward, group, position);
        if (scratch.block.size() == 0) continue;
        if (shape.top_k == 0) {
          scratch.worker.differentiate(params, scratch.block, sums);
        } else {
          const SelectedGradients own = selected_sums_.make(thread, shape);
          scratch.worker.differentiate(params, scratch.block, own.cleared(scratch.block));
          own.add_to(sums, scratch.block);
        }
      }
      if (splits_ == 1) write_key_gradients(params, group, sums, 1, {0, group.sequence.kv_len});
    });
    if (splits_ == 1) return;
    workers.run(tasks_, [&](Index task, int /*thread*/) {
      const Group group = group_at(forward, task / splits_);
      const Index share = divide_up(group.sequence.kv_len, splits_);
      const Index part = task % splits_;
      write_key_gradients(params, group, sums_.from((task - part) * shape.kv_len), splits_,
                          clamped_range(part * share, (part + 1) * share, group.sequence.kv_len));
    });
  }

 private:
  Tiling tiling_;
  Index splits_, tasks_;
  bool sums_by_task_;
  PerThread<Scratch<Worker>> scratch_;
  PerThread<SelectedGradients> selected_sums_;
  KeyGradients sums_;
};

}  // namespace sdpa::kernels::cpu
