#include "core/work.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/key_indices.hpp"
#include "core/layer.hpp"
#include "core/placement.hpp"
#include "core/tensors.hpp"
#include "core/visibility.hpp"

namespace sdpa {
namespace {

/// Query i of one sequence sees keys i + low to i + high - 1, where they exist.
struct Band {
  long double queries, keys, low, high;

  /// The sum over the queries of clamp(i + shift, 0, keys).
  long double clamped_sum(long double shift) const {
    const auto below = [&](long double end) {
      const long double rising = std::clamp(end, 0.0L, keys);
      return rising * (rising - 1) / 2 + std::max(end - keys, 0.0L) * keys;
    };
    return below(shift + queries) - below(shift);
  }
  long double pairs() const { return clamped_sum(high) - clamped_sum(low); }
  long double keys_seen() const {
    return queries == 0 ? 0 : std::clamp(queries - 1 + high, 0.0L, keys) - std::clamp(low, 0.0L, keys);
  }
};

Band band_of(const Problem& problem, std::int64_t entry) {
  const std::int64_t queries = problem.seq_len_of(entry);
  const std::int64_t keys = problem.kv_len_of(entry);
  const std::int64_t reach = std::max(queries, keys);
  const long double centre = problem.causal == Causal::top_left ? 0 : keys - queries;
  const std::int64_t left = std::min(problem.window_left.value_or(reach), reach);
  const std::int64_t right =
      problem.causal == Causal::none ? std::min(problem.window_right.value_or(reach), reach) : 0;
  return {static_cast<long double>(queries), static_cast<long double>(keys), centre - left,
          centre + right + 1};
}

/// Both ends of a query's keys grow with the query, so this counts each key of a union once.
class KeyCounter {
 public:
  void add(KeyRange keys) {
    keys.first = std::max(keys.first, next_);
    if (keys.is_empty()) return;
    count_ += keys.last - keys.first + 1;
    next_ = keys.last + 1;
  }
  double count() const { return static_cast<double>(count_); }

 private:
  std::int64_t next_ = 0;
  std::int64_t count_ = 0;
};

/// For one head.
VisibleWork seen_in_sequence(const Problem& problem, const Visibility& visibility, std::int64_t entry) {
  if (!problem.has_structured_mask() && problem.top_k == 0) {
    const Band band = band_of(problem, entry);
    return {static_cast<double>(band.pairs()), static_cast<double>(band.keys_seen())};
  }
  std::int64_t pairs = 0;
  KeyCounter seen;
  for (std::int64_t query = 0; query < problem.seq_len_of(entry); ++query) {
    const KeyRange keys = visibility.keys_of(entry, query);
    pairs += std::min(keys.size(), problem.most_selected());
    seen.add(keys);
  }
  return {static_cast<double>(pairs), std::min(seen.count(), static_cast<double>(pairs))};
}

/// For one entry of the batch, a row of blocks at a time.
VisibleWork seen_in_blocks(const Problem& problem, const Visibility& visibility, KeptBlocks kept) {
  const std::int64_t block = problem.block_sparsity->block;
  const std::int64_t rows = problem.block_sparsity->blocks_in(problem.seq_len);
  const std::int64_t columns = problem.block_sparsity->blocks_in(problem.kv_len);
  std::vector<KeyCounter> counters(static_cast<std::size_t>(problem.kv_heads * columns));
  std::vector<std::int64_t> heads(columns), heads_before(columns + 1);
  VisibleWork seen;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto is_kept = [&](std::int64_t head, std::int64_t column) {
      return kept[(head * rows + row) * columns + column] != 0;
    };
    for (std::int64_t column = 0; column < columns; ++column) {
      heads[column] = 0;
      for (std::int64_t head = 0; head < problem.heads; ++head)
        heads[column] += is_kept(head, column) ? 1 : 0;
      heads_before[column + 1] = heads_before[column] + heads[column];
    }
    const auto pairs_before = [&](std::int64_t key) {
      return heads_before[key / block] * block + (key % block == 0 ? 0 : heads[key / block] * (key % block));
    };
    KeyRange span;
    for (std::int64_t query = row * block; query < std::min(problem.seq_len, (row + 1) * block); ++query) {
      const KeyRange keys = visibility.keys_of(0, query);
      if (keys.is_empty()) continue;
      seen.pairs += static_cast<double>(pairs_before(keys.last + 1) - pairs_before(keys.first));
      span = {span.is_empty() ? keys.first : span.first, keys.last};
    }
    for (std::int64_t head = 0; head < problem.heads; ++head) {
      for (std::int64_t column = 0; column < columns; ++column) {
        if (!is_kept(head, column)) continue;
        counters[head / (problem.heads / problem.kv_heads) * columns + column].add(
            {std::max(span.first, column * block), std::min(span.last, (column + 1) * block - 1)});
      }
    }
  }
  for (const KeyCounter& counter : counters) seen.keys += counter.count();
  return seen;
}

VisibleWork seen_by_indices(const Problem& problem, const Visibility& visibility, KeyIndices indices) {
  std::vector<KeyCounter> counters;  // For each index, in one head of one sequence.
  VisibleWork seen;
  for_each_index_row(problem, [&](const RowPosition& query, std::int64_t row) {
    if (query.row == 0) counters.assign(problem.kv_len_of(query.entry) / problem.top_k_block + 1, {});
    const KeyRange visible = visibility.keys_of(query.entry, query.row);
    for (const std::int32_t index : indices.subspan(row * problem.top_k, problem.top_k)) {
      const KeyRange keys = visibility.named_by(index, visible);
      if (keys.is_empty()) continue;
      seen.pairs += static_cast<double>(keys.size());
      seen.keys -= counters[index].count();
      counters[index].add(keys);
      seen.keys += counters[index].count();
    }
  });
  const auto heads = static_cast<double>(problem.index_heads());
  return {seen.pairs * static_cast<double>(problem.heads) / heads,
          seen.keys * static_cast<double>(problem.kv_heads) / heads};
}

VisibleWork seen_in(const Problem& problem, KeptBlocks blocks, KeyIndices indices = {}) {
  if (problem.work_under_mask) return *problem.work_under_mask;
  const Visibility visibility(problem);
  if (!indices.empty()) return seen_by_indices(problem, visibility, indices);
  const auto copies = static_cast<double>(problem.ragged ? 1 : problem.batch);
  if (!blocks.empty()) {
    const VisibleWork one = seen_in_blocks(problem, visibility, blocks);
    return {copies * one.pairs, copies * one.keys};
  }
  VisibleWork seen;
  for (std::int64_t entry = 0; entry < (problem.ragged ? problem.batch : 1); ++entry) {
    const VisibleWork one = seen_in_sequence(problem, visibility, entry);
    seen = {seen.pairs + one.pairs, seen.keys + one.keys};
  }
  const double share = problem.block_sparsity ? problem.block_sparsity->keep : 1;
  return {seen.pairs * copies * share * static_cast<double>(problem.heads),
          seen.keys * copies * static_cast<double>(problem.kv_heads)};
}

/// Each projection reads its input and its weight, and writes its result. Backward it does so twice.
double projection_bytes(const Problem& layer) {
  const double width = static_cast<double>(layer.embed_dim.value());
  const double per_token = 2 * width + weight_count(layer) / width;
  const double once = (static_cast<double>(layer.total_queries()) * per_token + weight_count(layer)) *
                      static_cast<double>(size_of(layer.dtype));
  return once * ((layer.pass == Pass::backward ? 0 : 1) + (layer.has_backward() ? 2 : 0));
}

}  // namespace

double visible_pairs(const Problem& problem, KeptBlocks blocks) { return seen_in(problem, blocks).pairs; }

double flop_count(const Problem& problem, KeptBlocks blocks, KeyIndices indices) {
  const auto head_dim = static_cast<double>(problem.head_dim);
  const auto value_dim = static_cast<double>(problem.value_dim);
  const double forward = problem.pass == Pass::backward ? 0 : 2 * (head_dim + value_dim);
  const double backward = problem.pass == Pass::forward ? 0 : 2 * (3 * head_dim + 2 * value_dim);
  // A projection's backward pass has two products: for its input and for its weight.
  const double products = (problem.pass == Pass::backward ? 0 : 1) + (problem.has_backward() ? 2 : 0);
  return (forward + backward) * seen_in(problem, blocks, indices).pairs +
         2 * products * static_cast<double>(problem.total_queries()) * weight_count(problem);
}

double bytes_moved(const Problem& problem, KeptBlocks blocks, KeyIndices indices) {
  if (problem.embed_dim) return bytes_moved(attention_of(problem), blocks) + projection_bytes(problem);
  const VisibleWork seen = seen_in(problem, blocks, indices);
  const auto size = [](DType dtype, std::int64_t elements) {
    return static_cast<double>(bytes_of(dtype, elements));
  };
  const auto rows = static_cast<double>(problem.total_queries() * problem.heads);
  const double queries =
      rows * (size(problem.dtype, problem.head_dim) + size(problem.source_dtype(), problem.value_dim));
  const double key_bytes = size(problem.cache_dtype(), problem.head_dim) +
                           (problem.shared_kv ? 0 : size(problem.value_dtype(), problem.value_dim));
  double forward = queries + seen.keys * key_bytes + (problem.return_lse ? rows * sizeof(float) : 0);
  forward += size(DType::int32, problem.total_queries() * problem.index_heads() * problem.top_k);
  if (problem.mask) {
    const double visible_share = seen.pairs / static_cast<double>(problem.batch * problem.heads) /
                                 static_cast<double>(problem.seq_len) / static_cast<double>(problem.kv_len);
    forward += size(problem.mask->dtype, element_count(problem.mask->shape)) * visible_share;
  }
  const double gradients = static_cast<double>(problem.total_keys() * problem.kv_heads) *
                           size(problem.dtype, problem.head_dim + problem.value_dim);
  double backward = forward + queries + gradients;
  if (problem.bias_grad && problem.has_additive_mask())
    backward += size(problem.mask->dtype, element_count(problem.mask->shape));
  return (problem.pass == Pass::backward ? 0 : forward) + (problem.pass == Pass::forward ? 0 : backward);
}

double tensor_bytes(const Problem& problem) {
  return total_bytes(tensor_specs(problem)) + view_bytes(problem);
}

}  // namespace sdpa
