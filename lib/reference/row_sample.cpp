#include "reference/row_sample.hpp"

#include <algorithm>

#include "core/work.hpp"
#include "support/random.hpp"

namespace sdpa::reference {
namespace {

constexpr double fewest_rows = 64;
constexpr double most_overrun = 8;
constexpr double thinned_keys = 1024;
/// What a pair costs besides its dot products, in elements: the exponential and the bookkeeping.
constexpr double pair_overhead = 96;

using Rows = std::vector<RowPosition>;

void add_head(Rows& rows, std::int64_t entry, std::int64_t head, std::int64_t length) {
  for (std::int64_t row = 0; row < length; ++row) rows.push_back({entry, head, row});
}

/// Either side of the first and the last boundary of each usual tile size.
void add_edges(Rows& rows, std::int64_t entry, std::int64_t head, std::int64_t length) {
  for (const std::int64_t tile : {1, 16, 32, 48, 64, 128, 256}) {
    const std::int64_t last = (length - 1) / tile * tile;
    for (const std::int64_t row : {tile - 1, tile, last - 1, last}) {
      if (row >= 0 && row < length) rows.push_back({entry, head, row});
    }
  }
}

void add_spread_queries(Rows& rows, const Problem& problem, double count, Random& random) {
  std::int64_t entry = 0;
  std::int64_t start = 0;
  for (const std::int64_t index : spread(problem.total_queries() * problem.heads, count, random)) {
    while (index - start >= problem.seq_len_of(entry) * problem.heads)
      start += problem.seq_len_of(entry++) * problem.heads;
    rows.push_back(
        {entry, (index - start) / problem.seq_len_of(entry), (index - start) % problem.seq_len_of(entry)});
  }
}

/// Adds `count` seeded KV heads, each with all its queries and `share` of its keys.
void add_kv_heads(RowSample& sample, const Problem& problem, double count, double share, Random& random) {
  std::vector<std::int64_t> entries;
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    if (problem.kv_len_of(entry) > 0 && (share >= 1 || problem.seq_len_of(entry) > 0))
      entries.push_back(entry);
  }
  const std::int64_t group = problem.heads / problem.kv_heads;
  for (const std::int64_t index : spread(std::ssize(entries) * problem.kv_heads, count, random)) {
    const std::int64_t entry = entries[index / problem.kv_heads];
    const std::int64_t kv_head = index % problem.kv_heads;
    for (std::int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
      add_head(sample.queries, entry, head, problem.seq_len_of(entry));
    }
    const std::int64_t keys = problem.kv_len_of(entry);
    add_edges(sample.keys, entry, kv_head, keys);
    for (const std::int64_t key :
         spread(keys, std::max(fewest_rows, share * static_cast<double>(keys)), random)) {
      sample.keys.push_back({entry, kv_head, key});
    }
  }
}

/// One KV head of the longest sequence, with a few of its queries.
void add_thinned_head(RowSample& sample, const Problem& problem, Random& random) {
  const auto pairs_of = [&](std::int64_t entry) {
    return problem.seq_len_of(entry) * problem.kv_len_of(entry);
  };
  std::int64_t entry = random.between(0, problem.batch - 1);
  for (std::int64_t other = 0; other < problem.batch; ++other)
    entry = pairs_of(other) > pairs_of(entry) ? other : entry;
  const std::int64_t kv_head = random.between(0, problem.kv_heads - 1);
  const std::int64_t group = problem.heads / problem.kv_heads;
  const std::int64_t length = problem.seq_len_of(entry);
  add_edges(sample.queries, entry, (kv_head + 1) * group - 1, length);
  for (const std::int64_t index : spread(group * length, fewest_rows, random))
    sample.queries.push_back({entry, kv_head * group + index / length, index % length});
  add_edges(sample.keys, entry, kv_head, problem.kv_len_of(entry));
  for (const std::int64_t key : spread(problem.kv_len_of(entry), thinned_keys, random))
    sample.keys.push_back({entry, kv_head, key});
  sample.is_thinned = true;
}

}  // namespace

std::vector<std::int64_t> spread(std::int64_t total, double count, Random& random) {
  const auto parts = static_cast<std::int64_t>(std::min(count, static_cast<double>(total)));
  std::vector<std::int64_t> indices;
  for (std::int64_t part = 0, start = 0; part < parts; ++part) {
    const std::int64_t size = total / parts + (part < total % parts ? 1 : 0);
    indices.push_back(start + random.between(0, size - 1));
    start += size;
  }
  return indices;
}

void sort_distinct(Rows& rows) {
  std::ranges::sort(rows);
  rows.erase(std::ranges::unique(rows).begin(), rows.end());
}

double reference_cost(const Problem& problem, double pairs) {
  return pairs * (static_cast<double>(problem.head_dim + problem.value_dim) + pair_overhead);
}

RowSample choose_rows(const Problem& problem, double budget, bool may_thin, std::uint64_t seed) {
  Random random(seed);
  const auto queries = static_cast<double>(problem.total_queries() * problem.heads);
  const double share = std::min(1.0, budget / reference_cost(problem, visible_pairs(problem) + queries));

  RowSample sample;
  add_spread_queries(sample.queries, problem, std::max(fewest_rows, share * queries), random);
  add_edges(sample.queries, 0, 0, problem.seq_len_of(0));
  add_edges(sample.queries, problem.batch - 1, problem.heads - 1, problem.seq_len_of(problem.batch - 1));
  if (problem.has_backward()) {
    // In a ragged batch, one sequence may have nearly all the work.
    const double kv_heads =
        share * static_cast<double>((problem.ragged && share < 1 ? 1 : problem.batch) * problem.kv_heads);
    if (kv_heads >= (may_thin ? 1 : 1 / most_overrun)) {
      add_kv_heads(sample, problem, std::max(1.0, kv_heads), std::min(1.0, kv_heads), random);
    } else if (may_thin) {
      add_thinned_head(sample, problem, random);
    }
  }
  sort_distinct(sample.queries);
  sort_distinct(sample.keys);
  return sample;
}

}  // namespace sdpa::reference
