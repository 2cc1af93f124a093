#include "kernels/cuda/hopper/plan.hpp"

#include <algorithm>
#include <limits>

#include "kernels/cuda/fused/passes.hpp"

namespace sdpa::kernels::cuda {
namespace hopper {
namespace {

/// Under half of an H100's 50 MB, since each half of the cache keeps its own copy of what it reads.
constexpr std::int64_t section_bytes = std::int64_t{20} << 20;
/// What a task costs besides its keys, in tiles of keys: Q, the first loads' latency, and the output.
constexpr std::int64_t task_overhead = 2;

bool suits(const TileChoice& tiles, const Shape& shape) {
  return tiles.element_bytes == (shape.query_element == Element::float8_e4m3 ? 1 : 2) &&
         tiles.widths == width_table[find_widths(shape)];
}

std::string name_of(const TileChoice& tiles) {
  return std::to_string(tiles.rows) + 'x' + std::to_string(tiles.keys) + 'x' + std::to_string(tiles.stages);
}

/// The tiles of one pack in the whole batch, as `first_tile_of` counts them.
std::int64_t count_tiles(const Shape& shape, std::int64_t queries) {
  return shape.ragged ? shape.total_queries / queries + shape.batch
                      : shape.batch * divide_up(shape.seq_len, queries);
}

/// The divisor of the group that needs the fewest tiles. In decoding that is all of it, so K and V are read
/// once. Of equals the largest wins, whose tiles have fewer queries and so less of a causal diagonal.
std::int64_t choose_pack(const Shape& shape, std::int64_t rows) {
  const std::int64_t group = shape.heads / shape.kv_heads;
  const auto tiles = [&](std::int64_t pack) { return group / pack * count_tiles(shape, rows / pack); };
  std::int64_t best = 1;
  for (std::int64_t pack = 2; pack <= std::min(group, rows); ++pack) {
    if (group % pack == 0 && tiles(pack) <= tiles(best)) best = pack;
  }
  return best;
}

/// Padding included, since a warpgroup does the same work however few of its rows are real.
double rows_computed(const Shape& shape, const TileChoice& tiles) {
  const std::int64_t pack = choose_pack(shape, tiles.rows);
  return static_cast<double>(count_tiles(shape, tiles.rows / pack)) * tiles.rows / static_cast<double>(pack);
}

/// The count with which the busiest multiprocessor finishes first. More splits must gain a tenth, since the
/// estimate leaves out their merging.
int choose_splits(const Shape& shape, const TileChoice& tiles, std::int64_t queries, std::int64_t tasks,
                  const Gpu& gpu) {
  const std::int64_t blocks = gpu.multiprocessors;
  // Partial results of long prompts would take more memory and traffic than a last, short round wastes.
  if (shape.seq_len > queries && tasks > blocks) return 1;
  const std::int64_t before =
      shape.centre_top_left ? std::min(shape.window_left, shape.seq_len) : shape.window_left;
  const std::int64_t reach = before + shape.window_right + std::min(queries, shape.seq_len);
  const auto task_length = [&](std::int64_t keys, int splits) {
    return divide_up(std::min(keys, reach), std::int64_t{tiles.keys} * splits) + task_overhead;
  };
  const auto duration = [&](int splits) {
    return std::max(task_length(shape.kv_len, splits),
                    divide_up(tasks * splits, blocks) * task_length(shape.total_keys / shape.batch, splits));
  };
  const std::int64_t most = std::min(shape.kv_len, reach) / (task_overhead * tiles.keys);
  int best = 1;
  for (int splits = 2; splits <= std::min<std::int64_t>(most, max_splits); ++splits) {
    if (duration(splits) * 10 < duration(best) * 9) best = splits;
  }
  return best;
}

/// Sections are of one size, since a small last one would leave multiprocessors idle behind its longest task.
std::int64_t choose_section(const Shape& shape, const TileChoice& tiles, std::int64_t pack) {
  const std::int64_t head_bytes = shape.kv_len * (shape.head_dim + shape.value_dim) * tiles.element_bytes;
  const std::int64_t kv_heads = shape.kv_heads * (shape.ragged ? 1 : shape.batch);
  const std::int64_t sections = divide_up(kv_heads, std::max<std::int64_t>(section_bytes / head_bytes, 1));
  return divide_up(kv_heads, sections) * (shape.heads / shape.kv_heads / pack);
}

}  // namespace

std::size_t find_widths(const Shape& shape) {
  const auto holds = [&](Widths widths) {
    return shape.head_dim <= widths.head && shape.value_dim <= widths.value;
  };
  return std::find_if(width_table.begin(), width_table.end() - 1, holds) - width_table.begin();
}

std::optional<std::size_t> find_tiles(const Shape& shape, std::string_view name) {
  std::optional<std::size_t> best;
  for (std::size_t row = 0; row < tile_table.size(); ++row) {
    const TileChoice& tiles = tile_table[row];
    if (!suits(tiles, shape) || (!name.empty() && name != name_of(tiles))) continue;
    if (!best || rows_computed(shape, tiles) < 0.9 * rows_computed(shape, tile_table[*best])) best = row;
  }
  return best;
}

Schedule plan_schedule(const Shape& shape, const TileChoice& tiles, const Gpu& gpu) {
  const std::int64_t pack = choose_pack(shape, tiles.rows);
  const std::int64_t queries = tiles.rows / pack;
  const std::int64_t whole_tasks = shape.heads / pack * count_tiles(shape, queries);
  const int splits = choose_splits(shape, tiles, queries, whole_tasks, gpu);
  // Too many are kept out of range, for the launch to refuse.
  const std::int64_t tasks = std::min<std::int64_t>(whole_tasks * splits, std::numeric_limits<int>::max());
  return {.tasks = static_cast<int>(tasks),
          .splits = splits,
          .pack = Divisor::of(pack),
          .queries = Divisor::of(queries),
          .packs = Divisor::of(shape.heads / pack),
          .group = Divisor::of(shape.heads / shape.kv_heads),
          .section = static_cast<int>(std::min(choose_section(shape, tiles, pack), tasks))};
}

bool needs_queue(const Shape& shape, const Schedule& schedule, const Gpu& gpu) {
  const bool has_window = std::min(shape.window_left, shape.window_right) != unbounded;
  const bool is_uneven = shape.ragged || (has_window && shape.seq_len > schedule.queries.value);
  return is_uneven && schedule.tasks > gpu.multiprocessors;
}

}  // namespace hopper

std::vector<std::string> hopper_tile_names(const Shape& shape) {
  std::vector<std::string> names;
  for (const hopper::TileChoice& tiles : hopper::tile_table) {
    if (hopper::suits(tiles, shape)) names.push_back(hopper::name_of(tiles));
  }
  return names;
}

}  // namespace sdpa::kernels::cuda
