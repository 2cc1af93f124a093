// Moving tiles between global memory and the chip, 16 bytes a lane where the tensor allows it.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/tile/picked_rows.cuh"

namespace sdpa::kernels::cuda {

/// A matrix in global memory. Its rows are `stride` apart, unless it is `in_runs`: then they are so within
/// each run (a page, or the heads of one query), and the runs are `run_stride` apart or listed in a table.
template <class T>
struct GlobalRows {
  char* base;
  std::int64_t stride;
  int height;
  int width;
  bool aligned;  ///< Every row starts and ends on a whole vector: what a tile holds in 16 bytes.
  bool in_runs = false;
  Divisor run_length{};
  std::int64_t run_stride = 0;
  const std::int32_t* run_table = nullptr;
  Element stored = element_of<T>;  ///< It may be narrower than T, the type of its tiles.
  int first_live =
      0;  ///< Rows in runs before this one may hold anything, so load_tile repeats this one there.
  bool is_nvfp4 = false;  ///< Apart from `stored`, so that most kernels know it to be false.
  PickedRows picked{};    ///< With these, the matrix's rows are their slots.

  SDPA_DEVICE bool is_narrow() const { return stored != element_of<T> && !is_nvfp4; }

  /// In elements.
  SDPA_DEVICE std::int64_t offset(int index) const {
    index = picked.row_to_read(index);
    if (!in_runs) return index * stride;
    const int run = run_length.quotient(index);
    const int place = run_table != nullptr ? __ldg(run_table + run) : run;
    return place * run_stride + run_length.remainder(index) * stride;
  }

  SDPA_DEVICE T* row(int index) const { return reinterpret_cast<T*>(base) + offset(index); }
};

/// Waits until every load_tile of the block has landed, and every warp has got here.
SDPA_DEVICE void await_tiles() {
  ptx::wait_for_copies();
  __syncthreads();
}

template <class T>
struct alignas(16) Vector {
  T elements[16 / sizeof(T)];
};

/// The vectors of a tile that one thread loads: in every `rows_at_once`th row, one in each strip of columns.
template <int Threads, class Tile>
struct LoadShare {
  static constexpr int row_vectors = Tile::width / Tile::vector_size;
  static constexpr int vectors = Threads % row_vectors == 0 ? row_vectors : 8;
  static constexpr int strip = vectors * Tile::vector_size;
  static constexpr int rows_at_once = Threads / vectors;
  static_assert(Tile::height % rows_at_once == 0);

  int row = static_cast<int>(threadIdx.x / vectors);
  int column = static_cast<int>(threadIdx.x % vectors) * Tile::vector_size;
  int start = Tile::offset(row, column);

  /// Where narrow values wait within their vector. Every other eight lanes take its second half, and so
  /// other banks.
  static SDPA_DEVICE int narrow_offset() { return static_cast<int>(threadIdx.x & 8); }
};

/// load_tile for narrow elements, which stay as they are stored until widen_tile.
template <int Threads, class Tile, class T>
SDPA_DEVICE void load_narrow_tile(Tile tile, const GlobalRows<T>& source, int first_row, int first_column) {
  using Share = LoadShare<Threads, Tile>;
  const Share share;
  const int element_bytes = sizeof(T) == 2 ? 1 : narrow_bytes(source.stored);
  const int vector_bytes = Tile::vector_size * element_bytes;
  const int columns_left = source.width - first_column - share.column;
#pragma unroll 2
  for (int down = 0; down < Tile::height; down += Share::rows_at_once) {
    const int row = first_row + share.row + down;
    const char* from =
        source.base +
        (source.offset(min(row, source.height - 1)) + first_column + share.column) * element_bytes;
#pragma unroll
    for (int right = 0; right < Tile::width; right += Share::strip) {
      const int to = Tile::step(share.start, down, right) + Share::narrow_offset();
      const int bytes_left = row < source.height ? (columns_left - right) * element_bytes : 0;
      const char* vector = from + std::ptrdiff_t{right} * element_bytes;
      if (!source.aligned) {
#pragma unroll 1
        for (int byte = 0; byte < vector_bytes; ++byte)
          tile.template at<char>(to + byte) = byte < bytes_left ? vector[byte] : 0;
      } else if (vector_bytes == 8) {
        ptx::copy_few_async<8>(tile.address(to), vector, bytes_left > 0);
      } else {
        ptx::copy_few_async<4>(tile.address(to), vector, bytes_left > 0);
      }
    }
  }
}

/// Blocks of 9 bytes are not aligned for cp.async, so they pass through registers, and need no widen_tile.
template <int Threads, class Tile, class T>
SDPA_DEVICE void load_nvfp4_tile(Tile tile, const GlobalRows<T>& source, int first_row, int first_column) {
  constexpr int per_word = 4 / Tile::element_bytes;
  constexpr int row_vectors = Tile::width / Tile::vector_size;
#pragma unroll 1
  for (int vector = thread_index(); vector < Tile::height * row_vectors; vector += Threads) {
    const int row = vector / row_vectors;
    const int column = vector % row_vectors * Tile::vector_size;
    std::uint32_t words[4] = {};
    if (first_row + row < source.height && first_column + column < source.width) {
      const std::int64_t from = source.offset(first_row + row) + first_column + column;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const int first = word * per_word;
        const float value = load_nvfp4(source.base, from + first);
        if constexpr (per_word == 1) {
          words[word] = __float_as_uint(value);
        } else {
          words[word] = ptx::pack<T>(value, load_nvfp4(source.base, from + first + 1));
        }
      }
    }
    tile.template at<uint4>(Tile::offset(row, column)) = {words[0], words[1], words[2], words[3]};
  }
}

/// The whole block starts to fill `tile` from a row that exists. What lies outside the matrix becomes zeros.
template <int Threads, class Tile, class T>
SDPA_DEVICE void load_tile(Tile tile, const GlobalRows<T>& source, int first_row, int first_column) {
  if (source.is_nvfp4) return load_nvfp4_tile<Threads>(tile, source, first_row, first_column);
  if (source.is_narrow()) return load_narrow_tile<Threads>(tile, source, first_row, first_column);
  using Share = LoadShare<Threads, Tile>;
  const Share share;
  const int columns_left = source.width - first_column - share.column;
  const int rows_left = columns_left > 0 ? source.height - first_row - share.row : 0;
  const auto copy_row = [&](int down, const T* from, bool valid) {
#pragma unroll
    for (int right = 0; right < Tile::width; right += Share::strip) {
      ptx::copy_async(tile.address(Tile::step(share.start, down, right)), from + right,
                      valid && (right == 0 || right < columns_left));
    }
  };

  if (source.aligned && !source.in_runs && !source.picked && first_row + Tile::height <= source.height) {
    const T* from = source.row(first_row + share.row) + first_column + share.column;
#pragma unroll
    for (int down = 0; down < Tile::height; down += Share::rows_at_once) {
      copy_row(down, from, columns_left > 0);
      from += Share::rows_at_once * source.stride;
    }
    return;
  }
  const auto vector_at = [&](int down) {
    const int row = first_row + share.row + down;
    return source.row(min(source.first_live > 0 ? max(row, source.first_live) : row, source.height - 1)) +
           first_column + share.column;
  };
  // Tiles of several strips are only for aligned rows.
  if (source.aligned || Share::strip < Tile::width) {
#pragma unroll 2
    for (int down = 0; down < Tile::height; down += Share::rows_at_once)
      copy_row(down, vector_at(down), down < rows_left);
    return;
  }
#pragma unroll 1
  for (int down = 0; down < Tile::height; down += Share::rows_at_once) {
    const T* from = vector_at(down);
    const int count = down < rows_left ? columns_left : 0;
    Vector<T> vector{};
#pragma unroll
    for (int index = 0; index < Tile::vector_size; ++index) {
      if (index < count) vector.elements[index] = from[index];
    }
    tile.template at<Vector<T>>(Tile::step(share.start, down, 0)) = vector;
  }
}

/// Follows load_tile once, before `await_tiles`. Each thread widens in place what it loaded itself, so narrow
/// elements need no further barrier and no further shared memory.
template <int Threads, class Tile, class T>
SDPA_DEVICE void widen_tile(Tile tile, const GlobalRows<T>& source) {
  if (!source.is_narrow()) return;
  using Share = LoadShare<Threads, Tile>;
  const Share share;
  const bool is_one_word = sizeof(T) == 4 && narrow_bytes(source.stored) == 1;
  ptx::wait_for_copies();
#pragma unroll 1
  for (int right = 0; right < Tile::width; right += Share::strip) {
#pragma unroll 2
    for (int down = 0; down < Tile::height; down += Share::rows_at_once) {
      const int to = Tile::step(share.start, down, right);
      const int from = to + Share::narrow_offset();
      const uint2 stored =
          is_one_word ? uint2{tile.template at<std::uint32_t>(from), 0} : tile.template at<uint2>(from);
      tile.template at<uint4>(to) = widen_vector<T>(source.stored, stored);
    }
  }
}

/// One warp rounds `values` and writes what lies inside the matrix. They pass through the warp's own rows of
/// `staging`, from `staging_row`, because a lane's pairs alone would fill only half of each memory sector.
template <int Height, int Width, class Tile, class T>
SDPA_DEVICE void store_tile(const RegisterTile<Height, Width>& values, Tile staging, int staging_row,
                            const GlobalRows<T>& target, int first_row, int first_column) {
  const int start = Tile::offset(staging_row + row_of(0), column_of(0));
  __syncwarp();
#pragma unroll
  for (int slot = 0; slot < Height / 8; ++slot) {
#pragma unroll
    for (int column = 0; column < Width; column += 8) {
      const float* pair = &values.values[slot][column / 4];
      const int offset = Tile::step(start, slot * 8, column);
      if constexpr (std::is_same_v<T, float>) {
        staging.template at<float2>(offset) = {pair[0], pair[1]};
      } else {
        staging.template at<std::uint32_t>(offset) = ptx::pack<T>(pair[0], pair[1]);
      }
    }
  }
  __syncwarp();

  constexpr int vectors = Width / Tile::vector_size;
  const int column = lane_index() % vectors * Tile::vector_size;
  const int columns_left = target.width - first_column - column;
  const int rows = columns_left > 0 ? min(Height, target.height - first_row) : 0;
#pragma unroll 1
  for (int row = lane_index() / vectors; row < rows; row += warp_size / vectors) {
    const int offset = Tile::offset(staging_row + row, column);
    if constexpr (std::is_same_v<T, float>) {
      if (target.is_narrow()) {
        const std::int64_t to = target.offset(first_row + row) + first_column + column;
#pragma unroll 1
        for (int index = 0; index < min(Tile::vector_size, columns_left); ++index)
          store_element(target.stored, target.base, to + index,
                        staging.template at<float>(offset + index * 4));
        continue;
      }
    }
    T* to = target.row(first_row + row) + first_column + column;
    if (target.aligned) {
      *reinterpret_cast<uint4*>(to) = staging.template at<uint4>(offset);
      continue;
    }
#pragma unroll
    for (int index = 0; index < Tile::vector_size; ++index) {
      if (index < columns_left) to[index] = staging.template at<T>(offset + index * Tile::element_bytes);
    }
  }
}

}  // namespace sdpa::kernels::cuda
