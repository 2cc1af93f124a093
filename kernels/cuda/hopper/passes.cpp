// The host's side of `flash:hopper`: its workspace, its tensor maps and its launches.
#include "kernels/cuda/fused/passes.hpp"
#include "kernels/cuda/hopper/plan.hpp"
#include "kernels/cuda/hopper/tensor_map.hpp"

namespace sdpa::kernels::cuda {
namespace hopper {
namespace {

struct Call {
  std::size_t row;
  Schedule schedule;
  SplitLayout layout;
  std::optional<std::int64_t> queue;  ///< The offset of Schedule::taken.

  Call(const Shape& shape, std::string_view tiles, const Gpu& gpu)
      : row(find_tiles(shape, tiles).value()),
        schedule(plan_schedule(shape, tile_table[row], gpu)),
        layout(shape, schedule.splits) {
    if (needs_queue(shape, schedule, gpu)) queue = layout.workspace.add({sizeof(int)});
  }
};

int bytes_of(const Rows& rows) { return rows.element == Element::float8_e4m3 ? 1 : 2; }

/// A ragged tile may run on into the next sequence, whose rows are computed and dropped.
TensorMap map_packs(const ForwardParams& params, int panel_bytes, const Schedule& schedule) {
  const Shape& shape = params.shape;
  const Rows& q = params.q;
  return map_tensor(
      q.data, bytes_of(q), {shape.head_dim, 1, panel_bytes / bytes_of(q)},
      {shape.heads, q.head_stride, schedule.pack.value},
      {shape.ragged ? shape.total_queries : shape.seq_len, q.row_stride, schedule.queries.value},
      {shape.ragged ? 1 : shape.batch, q.batch_stride, 1});
}

/// In a ragged batch an entry starts at every row, so each sequence has zeros before its own row zero.
TensorMap map_sequences(const Shape& shape, const Rows& rows, std::int64_t columns, std::int64_t heads,
                        std::int64_t length, std::int64_t total, Panel panel) {
  return map_tensor(
      rows.data, bytes_of(rows), {columns, 1, panel.bytes / bytes_of(rows)}, {heads, rows.head_stride, 1},
      {length, rows.row_stride, panel.rows},
      shape.ragged ? Dimension{total, rows.row_stride, 1} : Dimension{shape.batch, rows.batch_stride, 1});
}

TensorMap map_keys(const Shape& shape, const Rows& rows, std::int64_t columns, Panel panel) {
  return map_sequences(shape, rows, columns, shape.kv_heads, shape.kv_len, shape.total_keys, panel);
}

TensorMap map_queries(const Shape& shape, const Rows& rows, std::int64_t columns, Panel panel) {
  return map_sequences(shape, rows, columns, shape.heads, shape.seq_len, shape.total_queries, panel);
}

void run_forward(const Call& call, const ForwardParams& params, void* workspace, const Gpu& gpu,
                 void* stream) {
  const Shape& shape = params.shape;
  const TileChoice& tiles = tile_table[call.row];
  if (call.schedule.tasks > 2 * max_extent) check(cudaErrorInvalidConfiguration, "counting tiles");
  const ForwardKernel kernel = forward_kernel(call.row, shape.element);
  Arguments arguments{.q = map_packs(params, kernel.k.bytes, call.schedule),
                      .k = map_keys(shape, params.k, shape.head_dim, kernel.k),
                      .v = map_keys(shape, params.v, shape.value_dim, kernel.v),
                      .fused = arguments_of({params}),
                      .schedule = call.schedule,
                      .stages = tiles.stages};
  call.layout.bind(arguments.fused, workspace);
  if (call.queue) {
    arguments.schedule.taken = array_at<int>(workspace, *call.queue);
    clear(arguments.schedule.taken, sizeof(int), stream);
  }
  launch_untyped(reinterpret_cast<const void*>(kernel.entry),
                 {std::min(call.schedule.tasks, gpu.multiprocessors)}, kernel.block, stream, &arguments);
  merge_splits(flash_forward_kernels(shape, gpu).combine, arguments.fused, stream);
}

void run_backward(const BackwardParams& params, void* workspace, const Gpu& /*gpu*/, void* stream) {
  const Shape& shape = params.forward.shape;
  const BackwardKernel kernel = backward_kernel(find_widths(shape), shape.element);
  with_query_sums(params, workspace, stream, [&](const FusedArguments& fused) {
    BackwardArguments arguments{
        .q = map_queries(shape, params.forward.q, shape.head_dim, kernel.q),
        .k = map_keys(shape, params.forward.k, shape.head_dim, kernel.k),
        .v = map_keys(shape, params.forward.v, shape.value_dim, kernel.v),
        .grad_out = map_queries(shape, params.grad_out, shape.value_dim, kernel.grad_out),
        .fused = fused};
    arguments.fused.group = Divisor::of(shape.heads / shape.kv_heads);
    launch_untyped(reinterpret_cast<const void*>(kernel.entry),
                   {divide_up<std::int64_t>(shape.kv_len, kernel.k.rows), shape.kv_heads, shape.batch},
                   kernel.block, stream, &arguments);
  });
}

}  // namespace
}  // namespace hopper

Kernel flash_hopper(const std::string& tiles) {
  Kernel kernel{.backward_workspace = query_sums_workspace, .backward = hopper::run_backward};
  kernel.forward_workspace = [tiles](const Shape& shape, const Gpu& gpu) {
    return hopper::Call(shape, tiles, gpu).layout.workspace.bytes();
  };
  kernel.forward = [tiles](const ForwardParams& params, void* workspace, const Gpu& gpu, void* stream) {
    hopper::run_forward({params.shape, tiles, gpu}, params, workspace, gpu, stream);
  };
  return kernel;
}

}  // namespace sdpa::kernels::cuda
