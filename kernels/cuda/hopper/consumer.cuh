// A warpgroup that owns 64 rows of each task, and takes them through all its keys.
#pragma once

#include "kernels/cuda/hopper/epilogue.cuh"

namespace sdpa::kernels::cuda::hopper {

/// The consumers start their products in turn, so that one's softmax runs while the tensor cores serve
/// another.
template <int Consumers>
struct Turns {
  int own;

  SDPA_DEVICE void await() const { ptx::wait_at<2 * warpgroup_size>(1 + own); }
  SDPA_DEVICE void pass() const { ptx::pass_by<2 * warpgroup_size>(own + 1 == Consumers ? 1 : own + 2); }

  SDPA_DEVICE void open() const {
    if (own + 1 == Consumers) pass();
  }
  /// Takes the last turn, so that no barrier is left half full.
  SDPA_DEVICE void close() const {
    if (own == 0) await();
  }
};

template <class Tiles>
class Consumer {
 public:
  SDPA_DEVICE Consumer(const Arguments& arguments, Pipeline<Tiles> pipeline, int index)
      : arguments_(arguments), pipeline_(pipeline), turns_{index} {}

  SDPA_DEVICE void run() {
    const Scaling<Tiles> scaling(arguments_.fused);
    if (!Tiles::is_float8) turns_.open();
#pragma unroll 1
    for (;; query_.advance(1)) {
      pipeline_.queries().await_full(query_);
      const Task& task = pipeline_.task(query_);
      // The shuffle tells the compiler that all lanes loop alike.
      const int tiles = __shfl_sync(all_lanes, task.key_tiles, 0);
      if (tiles == no_task) break;
      TaskSoftmax<Tiles> softmax(arguments_, scaling, task);
      Output output;
      if (tiles == 0) {
        pipeline_.queries().release(query_);
      } else if constexpr (Tiles::is_float8) {
        attend_in_parts(tiles, softmax, output);
      } else {
        attend_overlapped(tiles, softmax, output);
      }
      store_task(arguments_, task, softmax, output);
    }
    if (!Tiles::is_float8) turns_.close();
  }

 private:
  using T = typename Tiles::Element;
  using Scores = typename Tiles::Scores;
  using Output = typename Tiles::Output;

  SDPA_DEVICE void start_next_scores(Scores& scores) const {
    pipeline_.keys().await_full(key_);
    start_scores<T, Tiles::width>(scores, pipeline_.q(turns_.own * warpgroup_rows), pipeline_.k(key_));
  }

  /// After the last keys Q is free too, and the next task loads while this one ends.
  SDPA_DEVICE void release_keys(bool are_last) {
    pipeline_.keys().release(key_);
    ptx::arrive(pipeline_.queries().free(query_), are_last && lane_index() == 0);
    key_.advance(arguments_.stages);
  }

  SDPA_DEVICE void release_values() {
    pipeline_.values().release(value_);
    value_.advance(arguments_.stages);
  }

  /// The softmax of each tile runs while the tensor cores multiply the weights of the one before by V.
  SDPA_DEVICE void attend_overlapped(int tiles, TaskSoftmax<Tiles>& softmax, Output& output) {
    Scores scores;
    Weights<T, Tiles::keys> weights;
    start_next_scores(scores);
    const bool first_hides = softmax.hides_any(0);
    ptx::await_products<0>();
    release_keys(tiles == 1);
    softmax.update(scores, 0, first_hides);
    weights.round(scores);
#pragma unroll 1
    for (int tile = 1; tile < tiles; ++tile) {
      turns_.await();
      start_next_scores(scores);
      pipeline_.values().await_full(value_);
      start_values(output, weights, pipeline_.v(value_));
      turns_.pass();

      const bool hides = softmax.hides_any(tile);
      ptx::await_products<1>();
      release_keys(tile + 1 == tiles);
      const Correction correction = softmax.update(scores, tile, hides);
      pin(scores);

      // This phase ended long ago. But ptxas would move the next wait up before the softmax, which it does
      // not do across a loop.
      pipeline_.values().await_full(value_);
      ptx::await_products<0>();
      pin(output);
      pin(scores);
      release_values();
      weights.round(scores);
      if (correction.needed) output.scale_rows(correction.factors);
    }
    pipeline_.values().await_full(value_);
    start_values(output, weights, pipeline_.v(value_));
    ptx::await_products<0>();
    pin(output);
    release_values();
  }

  /// The tensor cores keep only about 14 bits of an FP8 sum, in which a long row's later keys would be lost.
  /// So each tile's product starts from zero, and joins the output in float32. That takes the registers of
  /// the next scores, and a softmax overlaps only with the products of the other warpgroups.
  SDPA_DEVICE void attend_in_parts(int tiles, TaskSoftmax<Tiles>& softmax, Output& output) {
    constexpr int columns = Tiles::value_width / divide_up(Tiles::value_width, 128);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      Scores scores;
      start_next_scores(scores);
      const bool hides = softmax.hides_any(tile);
      ptx::await_products<0>();
      release_keys(tile + 1 == tiles);
      const Correction correction = softmax.update(scores, tile, hides);
      Weights<T, Tiles::keys> weights;
      weights.round(scores);
#pragma unroll
      for (int column = 0; column < Tiles::value_width; column += columns) {
        // Waiting each time keeps ptxas from starting a part while the one before still has its registers.
        pipeline_.values().await_full(value_);
        RegisterTile<16, columns> part;
        start_values(part, weights, pipeline_.v(value_), column);
        ptx::await_products<0>();
        pin(part);
        part.for_each([&](float value, int slot, int entry) {
          float& sum = output.values[slot][column / 4 + entry];
          sum = fmaf(sum, correction.factors[slot], value);
        });
      }
      release_values();
    }
  }

  const Arguments& arguments_;
  Pipeline<Tiles> pipeline_;
  Turns<Tiles::consumers> turns_;
  Cursor query_, key_, value_;
};

}  // namespace sdpa::kernels::cuda::hopper
