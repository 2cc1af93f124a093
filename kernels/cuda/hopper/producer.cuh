// The one thread of a block that takes its tasks and starts all of its loads.
#pragma once

#include "kernels/cuda/hopper/pipeline.cuh"

namespace sdpa::kernels::cuda::hopper {

template <class Tiles>
class Producer {
 public:
  SDPA_DEVICE Producer(const Arguments& arguments, Pipeline<Tiles> pipeline)
      : arguments_(arguments), pipeline_(pipeline) {}

  SDPA_DEVICE void run() {
    ptx::prefetch(arguments_.q);
    ptx::prefetch(arguments_.k);
    ptx::prefetch(arguments_.v);
    const Schedule& schedule = arguments_.schedule;
#pragma unroll 1
    for (int index = static_cast<int>(blockIdx.x); index < schedule.tasks;) {
      const Task task = task_at(arguments_.fused, schedule, index, Tiles::keys);
      if (task.key_tiles != no_task) load(task);
      index =
          static_cast<int>(gridDim.x) + (schedule.taken != nullptr ? atomicAdd(schedule.taken, 1) : index);
    }
    announce({.key_tiles = no_task}, 0);
  }

 private:
  using T = typename Tiles::Element;

  template <class Tile>
  SDPA_DEVICE void load_next(Channel channel, Cursor& at, Tile tile, const TensorMap& map,
                             Corner corner) const {
    channel.await_free(at);
    ptx::arrive_expecting(channel.full(at), Tile::bytes);
    copy_tile<T>(tile, map, corner, channel.full(at));
    at.advance(arguments_.stages);
  }

  /// Hands the task over, to be started once `bytes` of Q have landed.
  SDPA_DEVICE void announce(const Task& task, int bytes) {
    pipeline_.queries().await_free(query_);
    pipeline_.task(query_) = task;
    ptx::arrive_expecting(pipeline_.queries().full(query_), bytes);
    query_.advance(1);
  }

  /// In the order in which the consumers free the buffers: K is a tile ahead of V.
  SDPA_DEVICE void load(const Task& task) {
    if (task.key_tiles == 0) return announce(task, 0);
    const ForwardParams& params = arguments_.fused.params.forward;
    const Schedule& schedule = arguments_.schedule;
    const bool ragged = params.shape.ragged;
    const Corner queries{task.head, task.query + (ragged ? params.q_offsets[task.entry] : 0),
                         ragged ? 0 : task.entry};
    Corner keys{schedule.group.quotient(task.head), task.key_end - Tiles::keys,
                ragged ? params.kv_offsets[task.entry] : task.entry};

    load_next(pipeline_.keys(), key_, pipeline_.k(key_), arguments_.k, keys);
    announce(task, schedule.pack.value * schedule.queries.value *
                       (Tiles::QueryTile::bytes / Tiles::QueryTile::height));
    copy_tile<T>(pipeline_.q(), arguments_.q, queries, pipeline_.queries().full({}));
#pragma unroll 1
    for (int left = task.key_tiles; left > 0; --left) {
      const Corner values = keys;
      keys.row -= Tiles::keys;
      if (left > 1) load_next(pipeline_.keys(), key_, pipeline_.k(key_), arguments_.k, keys);
      load_next(pipeline_.loaded_values(), value_, pipeline_.loaded_v(value_), arguments_.v, values);
    }
  }

  const Arguments& arguments_;
  Pipeline<Tiles> pipeline_;
  Cursor query_, key_, value_;
};

}  // namespace sdpa::kernels::cuda::hopper
