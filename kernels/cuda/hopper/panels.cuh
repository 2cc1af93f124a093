// Tiles in shared memory, as TMA writes them and wgmma reads them.
#pragma once

#include "kernels/cuda/fused/block.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace sdpa::kernels::cuda::hopper {

/// Eight rows of the widest panel, after which every swizzle repeats. Every tile starts on a multiple of it.
inline constexpr int swizzle_bytes = 8 * max_panel_bytes;

/// Panels of `Height` rows, side by side in the matrix. In each 128 bytes of a panel, vectors trade places so
/// that eight rows of one column lie in different banks.
template <int Height, int RowBytes, int PanelBytes = max_panel_bytes>
struct PanelTile {
  static constexpr int height = Height;
  static constexpr int panel_bytes = PanelBytes;
  static constexpr Panel panel{Height, PanelBytes};
  static constexpr int panels = divide_up(RowBytes, PanelBytes);
  static constexpr int panel_stride = Height * PanelBytes;
  static constexpr int bytes = panels * panel_stride;
  static_assert(panel_stride % swizzle_bytes == 0);

  std::uint32_t address;

  SDPA_DEVICE std::uint32_t vector_at(int row, int byte) const {
    static_assert(PanelBytes == max_panel_bytes);
    return address + byte / PanelBytes * panel_stride + row * PanelBytes +
           (byte % PanelBytes ^ (row & 7) << 4);
  }

  /// The part from a row that is a multiple of 8, and from a byte that starts a panel.
  SDPA_DEVICE PanelTile from(int row, int byte = 0) const {
    return {address + row * PanelBytes + byte * Height};
  }

  /// Of the matrix from a row that is a multiple of 8. Its fields are in units of 16 bytes: the start, the
  /// distance between panels (which a wgmma spans only if its depth is down), and that between groups of 8
  /// rows. The hardware applies the swizzle.
  template <Depth Way = Depth::across>
  SDPA_DEVICE std::uint64_t descriptor(int row, int byte) const {
    constexpr std::uint64_t swizzle = PanelBytes == 128 ? 1 : (PanelBytes == 64 ? 2 : 3);
    const int offset = byte / PanelBytes * panel_stride + row * PanelBytes + byte % PanelBytes;
    const std::uint32_t low =
        (address >> 4) + ((offset >> 4) + ((Way == Depth::down ? panel_stride >> 4 : 1) << 16));
    return swizzle << 62 | std::uint64_t{8 * PanelBytes >> 4} << 32 | low;
  }
};

/// `Width` elements of T in a row, of which a product takes `Taken` at once.
template <class T, int Height, int Width, int Taken = Width>
using TileOf = PanelTile<Height, Width * sizeof(T), panel_bytes_for<T, Taken>>;

/// The coordinates of a tile in its tensor map.
struct Corner {
  int head;
  int row;
  int entry;
};

/// One thread starts to fill the tile with elements of T. Their bytes count towards `barrier`.
template <class T, class Tile>
SDPA_DEVICE void copy_tile(Tile tile, const TensorMap& map, Corner corner, std::uint32_t barrier) {
#pragma unroll
  for (int byte = 0; byte < Tile::panels * Tile::panel_bytes; byte += Tile::panel_bytes) {
    ptx::copy_box(tile.from(0, byte).address, map, byte / static_cast<int>(sizeof(T)), corner.head,
                  corner.row, corner.entry, barrier);
  }
}

/// The block's shared memory from its first multiple of `swizzle_bytes`, so it needs that many more.
class Arena {
 public:
  SDPA_DEVICE Arena() {
    const auto start = static_cast<std::uint32_t>(__cvta_generic_to_shared(shared_memory()));
    padding_ = -start % swizzle_bytes;
    base_ = start + padding_;
  }

  SDPA_DEVICE std::uint32_t address(int offset) const { return base_ + offset; }

  template <class Value>
  SDPA_DEVICE Value* pointer(int offset) const {
    return reinterpret_cast<Value*>(shared_memory() + padding_ + offset);
  }

 private:
  std::uint32_t padding_;
  std::uint32_t base_;
};

}  // namespace sdpa::kernels::cuda::hopper
