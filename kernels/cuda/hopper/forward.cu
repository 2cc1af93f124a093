// The forward kernel of `flash:hopper`, after FlashAttention-3.
//
// A block stays on its multiprocessor and works through tasks (schedule.hpp). One thread loads Q, K and V by
// TMA, several tiles ahead (producer.cuh). Two or three warpgroups, to which it leaves its registers,
// multiply them by wgmma (consumer.cuh).
//
// Traffic: Q and the output once; K and V once for each tile of queries that sees them.
#include <utility>

#include "kernels/cuda/hopper/consumer.cuh"
#include "kernels/cuda/hopper/producer.cuh"
#include "kernels/cuda/hopper/transposer.cuh"

namespace sdpa::kernels::cuda::hopper {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::threads, 1)
    flash_hopper_forward(const __grid_constant__ Arguments arguments, Origin /*origin*/) {
  const Pipeline<Tiles> pipeline;
  pipeline.create(arguments.stages);
  // The shuffle tells the compiler that all lanes agree, so descriptors can be in uniform registers.
  const int warp = __shfl_sync(all_lanes, warp_index(), 0);
  if (warp < 4) {
    ptx::lower_registers<Tiles::producer_registers>();
    if (warp == 0) {
      if (ptx::elect_one()) Producer<Tiles>(arguments, pipeline).run();
    } else if constexpr (Tiles::is_float8) {
      run_transposer(pipeline, arguments.stages, warp - 1);
    }
  } else {
    ptx::raise_registers<Tiles::consumer_registers>();
    Consumer<Tiles>(arguments, pipeline, warp / 4 - 1).run();
  }
}

namespace {

template <class Half, std::size_t Row>
ForwardKernel kernel_of_row() {
  constexpr TileChoice choice = tile_table[Row];
  using T = std::conditional_t<choice.element_bytes == 1, Float8, Half>;
  using Tiles = Tiling<T, choice.widths.head, choice.widths.value, choice.rows, choice.keys>;
  static_assert(choice.stages >= 2 && choice.stages <= max_stages);
  static_assert(Tiles::shared_bytes(choice.stages) <= 227 * 1024, "sm_90 gives a block no more");
  return {flash_hopper_forward<Tiles>,
          {Tiles::threads, Tiles::shared_bytes(choice.stages)},
          Tiles::KeyTile::panel,
          Tiles::LoadedValueTile::panel};
}

template <class Half, std::size_t... Row>
ForwardKernel kernel_among(std::size_t row, std::index_sequence<Row...> /*rows*/) {
  return std::array{kernel_of_row<Half, Row>()...}.at(row);
}

}  // namespace

ForwardKernel forward_kernel(std::size_t row, Element output) {
  constexpr auto rows = std::make_index_sequence<tile_table.size()>();
  return output == Element::float16 ? kernel_among<Float16>(row, rows) : kernel_among<BFloat16>(row, rows);
}

}  // namespace sdpa::kernels::cuda::hopper
