// The forward kernel's tile sizes, and the places of its buffers and barriers in shared memory.
#pragma once

#include "kernels/cuda/hopper/channel.cuh"
#include "kernels/cuda/hopper/products.cuh"

namespace sdpa::kernels::cuda::hopper {

/// The warps of the first warpgroup besides the producer's. They have work only in FP8.
inline constexpr int transposing_warps = 3;

template <class T, int Width, int ValueWidth, int Height, int Keys>
struct Tiling {
  using Element = T;
  static constexpr bool is_float8 = std::is_same_v<T, Float8>;
  using Result = std::conditional_t<is_float8, BFloat16, T>;
  static constexpr int width = Width;
  static constexpr int value_width = ValueWidth;
  static constexpr int keys = Keys;
  static constexpr int consumers = Height / warpgroup_rows;
  static constexpr int threads = (1 + consumers) * warpgroup_size;
  static_assert(consumers == 2 || consumers == 3);
  static_assert(!is_float8 || Keys == max_panel_bytes);

  // Together they are what the block is launched with.
  static constexpr int producer_registers = consumers == 2 ? 40 : 32;
  static constexpr int consumer_registers = consumers == 2 ? 232 : 160;

  using QueryTile = TileOf<T, Height, Width>;
  using KeyTile = TileOf<T, Keys, Width>;
  using LoadedValueTile = TileOf<T, Keys, ValueWidth>;
  using ValueTile = std::conditional_t<is_float8, PanelTile<ValueWidth, Keys>, LoadedValueTile>;
  using Scores = RegisterTile<16, Keys>;
  using Output = RegisterTile<16, ValueWidth>;

  /// FP8 has V twice: as it is loaded, and transposed.
  static constexpr int stage_bytes =
      KeyTile::bytes + ValueTile::bytes + (is_float8 ? LoadedValueTile::bytes : 0);
  /// With room for the barriers and tasks, and for aligning the whole.
  static constexpr int shared_bytes(int stages) {
    return 2 * swizzle_bytes + QueryTile::bytes + stages * stage_bytes;
  }
};

template <class Tiles>
class Pipeline {
 public:
  /// Q has one buffer, and each task comes with it.
  SDPA_DEVICE Channel queries() const { return {arena_.address(0)}; }
  SDPA_DEVICE Channel keys() const { return {arena_.address(Channel::bytes)}; }
  SDPA_DEVICE Channel values() const { return {arena_.address(2 * Channel::bytes)}; }
  /// Where TMA puts V.
  SDPA_DEVICE Channel loaded_values() const {
    return {values().address + (Tiles::is_float8 ? Channel::bytes : 0)};
  }

  /// Two alternate, because consumers give Q back before they have finished with its task.
  SDPA_DEVICE Task& task(Cursor at) const { return arena_.pointer<Task>(4 * Channel::bytes)[at.parity]; }

  SDPA_DEVICE typename Tiles::QueryTile q(int row = 0) const {
    return {arena_.address(swizzle_bytes + row * Tiles::QueryTile::panel_bytes)};
  }
  SDPA_DEVICE typename Tiles::KeyTile k(Cursor at) const {
    return {q().address + Tiles::QueryTile::bytes + at.stage * Tiles::stage_bytes};
  }
  SDPA_DEVICE typename Tiles::LoadedValueTile loaded_v(Cursor at) const {
    return {k(at).address + Tiles::KeyTile::bytes};
  }
  SDPA_DEVICE typename Tiles::ValueTile v(Cursor at) const {
    return {loaded_v(at).address + (Tiles::is_float8 ? Tiles::LoadedValueTile::bytes : 0)};
  }

  /// The whole block calls this first.
  SDPA_DEVICE void create(int stages) const {
    constexpr int consumers = Tiles::consumers * warpgroup_size / warp_size;
    constexpr int transposers = Tiles::is_float8 ? transposing_warps : 0;
    if (thread_index() == 0) queries().create(0, 1, consumers + transposers);
    if (const int stage = thread_index(); stage < stages) {
      keys().create(stage, 1, consumers);
      values().create(stage, Tiles::is_float8 ? transposers : 1, consumers);
      if (Tiles::is_float8) loaded_values().create(stage, 1, transposers);
    }
    // No load writes the rows that a pack of heads leaves over.
#pragma unroll 1
    for (int vector = thread_index(); vector < Tiles::QueryTile::bytes / 16; vector += Tiles::threads)
      arena_.pointer<uint4>(swizzle_bytes)[vector] = {};
    ptx::fence_async_proxy();
    __syncthreads();
  }

 private:
  Arena arena_;
};

}  // namespace sdpa::kernels::cuda::hopper
