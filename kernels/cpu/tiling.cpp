#include "kernels/cpu/tiling.hpp"

#include <unistd.h>

#include <algorithm>

#include "kernels/cpu/arena.hpp"

namespace sdpa::kernels::cpu {
namespace {

struct Caches {
  Index first = Index{32} << 10;
  Index second = Index{512} << 10;
};

Caches read_caches() {
  Caches caches;
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (const Index bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) caches.first = bytes;
  if (const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) caches.second = bytes;
#endif
  return caches;
}

constexpr Index line_floats = cache_line / sizeof(float);

Index fitting(double bytes, double bytes_each, Index unit, Index least, Index most) {
  return std::clamp(static_cast<Index>(bytes / bytes_each) / unit * unit, least, most);
}

}  // namespace

Index even_step(Index length, Index limit, Index unit) {
  if (length <= 0) return unit;
  return round_up(divide_up(length, divide_up(length, limit)), unit);
}

Tiling choose_tiling(const Shape& shape, int threads, double row_copies, double key_copies,
                     Index cached_rows) {
  static const Caches caches = read_caches();
  const Index panel = loops().panel;
  const double bytes =
      (static_cast<double>(shape.head_dim) + static_cast<double>(shape.value_dim)) * sizeof(float);
  const auto second = static_cast<double>(caches.second);

  // The weights take half of the first cache. The packed keys take a quarter of the second. Longer sums are a
  // little faster, and round more, which only a float32 output shows.
  const Index least_keys = shape.element == Element::float32 ? 64 : 128;
  Index keys = fitting(static_cast<double>(caches.first) / 2,
                       static_cast<double>(cached_rows) * sizeof(float), line_floats, least_keys, 512);
  keys = fitting(second / 4, bytes * key_copies, line_floats, 64, keys);
  keys = std::min(keys, round_up(shape.kv_len, line_floats));

  // More rows share each packing of the keys; they take half of the second cache.
  Index rows =
      fitting(second / 2, bytes * row_copies, widest_panel, widest_panel, row_copies < 1 ? 1024 : 512);
  const Index length = shape.seq_len * heads_per_group(shape);
  const Index wanted_tasks = threads > 1 ? Index{8} * threads : 1;
  while (rows > 2 * widest_panel && group_count(shape) * divide_up(length, rows) < wanted_tasks)
    rows -= widest_panel;
  rows = even_step(length, rows, panel);
  return {rows, keys, divide_up(length, rows)};
}

Tiling fitted_to_sparsity(const Shape& shape, Tiling tiling) {
  if (shape.top_k != 0) {
    tiling.rows = even_step(heads_per_group(shape), tiling.rows, loops().panel);
    tiling.blocks = shape.seq_len * divide_up(heads_per_group(shape), tiling.rows);
  }
  if (shape.sparse_block == 0) return tiling;
  const Index height = std::min(shape.sparse_block, shape.seq_len);
  tiling.rows = even_step(height, tiling.rows, loops().panel);
  tiling.blocks =
      heads_per_group(shape) * divide_up(shape.seq_len, shape.sparse_block) * divide_up(height, tiling.rows);
  return tiling;
}

Index choose_splits(const Shape& shape, Index tasks, int threads, Index limit) {
  const Index plenty = Index{4} * threads;
  if (threads == 1 || tasks <= 0 || tasks >= plenty) return 1;
  // Tasks of one length need only share out evenly.
  const auto shares_out = [&](Index count) {
    return count >= plenty || (!shape.ragged && count % threads == 0);
  };
  Index splits = 1;
  while (!shares_out(tasks * splits)) ++splits;
  return std::max<Index>(std::min(splits, limit), 1);
}

Index choose_key_splits(const Shape& shape, Index blocks, int threads) {
  // Fewer keys than this take less time than handing them to another thread.
  constexpr Index least_split = 256;
  const Index splits = choose_splits(shape, blocks, threads, most_keys(shape) / least_split);
  if (threads == 1 || blocks <= 0) return splits;
  // Even shares end together only on cores of one speed. Long parts cost little to merge, so cut them finer.
  constexpr Index long_split = 2048;
  const Index wanted = Index{8} * threads / (blocks * splits);
  return splits * std::max<Index>(std::min(wanted, most_keys(shape) / splits / long_split), 1);
}

}  // namespace sdpa::kernels::cpu
