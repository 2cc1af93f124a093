// The backward kernel of `flash:hopper`: the five products of fused/atomic_backward.cuh, on wgmma.
//
// A block owns a tile of keys, and streams past it the queries of the whole head group that see them. Two
// warps load (backward_producer.cuh), two warpgroups compute (backward_consumer.cuh), and two more warps add
// their dQ to its sums (backward_adder.cuh).
//
// Traffic: K, V, dK and dV once; Q, dO and additions to dQ's sums once for each tile of keys that they see.
#include <utility>

#include "kernels/cuda/hopper/backward_adder.cuh"
#include "kernels/cuda/hopper/backward_consumer.cuh"
#include "kernels/cuda/hopper/backward_producer.cuh"

namespace sdpa::kernels::cuda::hopper {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, 1)
    flash_hopper_backward(const __grid_constant__ BackwardArguments arguments, Origin origin) {
  const FusedArguments& fused = arguments.fused;
  const Sequence sequence = sequence_at(fused.params.forward, origin.entry());
  if (static_cast<int>(blockIdx.x) * Tiles::keys >= sequence.kv_len) return;
  const BackwardPipeline<Tiles> pipeline;
  pipeline.create(sequence, origin.head(), fused.scoring);
  // The shuffle tells the compiler that all lanes agree, so descriptors can be in uniform registers.
  const int warp = __shfl_sync(all_lanes, warp_index(), 0);
  if (warp < 4) {
    ptx::lower_registers<40>();
    if (warp == 0) load_backward_tiles(arguments, pipeline);
    if (warp == 1) load_backward_terms(fused, pipeline);
    if (warp >= 2) add_query_gradients(fused, pipeline, warp - 2);
  } else {
    ptx::raise_registers<232>();
    BackwardConsumer<Tiles>(fused, pipeline, warp - 4).run();
  }
}

namespace {

template <class T, std::size_t Row>
BackwardKernel kernel_of_widths() {
  using Tiles = BackwardTiling<T, width_table[Row].head, width_table[Row].value>;
  constexpr int shared_bytes = BackwardPipeline<Tiles>::shared_bytes;
  static_assert(shared_bytes <= 227 * 1024, "sm_90 gives a block no more");
  return {flash_hopper_backward<Tiles>, {Tiles::threads, shared_bytes}, Tiles::QueryTile::panel,
          Tiles::KeyTile::panel,        Tiles::ValueTile::panel,        Tiles::GradOutTile::panel};
}

template <class T, std::size_t... Row>
BackwardKernel kernel_among(std::size_t row, std::index_sequence<Row...> /*rows*/) {
  return std::array{kernel_of_widths<T, Row>()...}.at(row);
}

}  // namespace

BackwardKernel backward_kernel(std::size_t row, Element element) {
  constexpr auto rows = std::make_index_sequence<width_table.size()>();
  return element == Element::float16 ? kernel_among<Float16>(row, rows) : kernel_among<BFloat16>(row, rows);
}

}  // namespace sdpa::kernels::cuda::hopper
