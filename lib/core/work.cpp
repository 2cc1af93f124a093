#include "core/work.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/tensors.hpp"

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

double sum_over_batch(const Problem& problem, long double (Band::*count)() const) {
  if (!problem.ragged) return static_cast<double>((band_of(problem, 0).*count)() * problem.batch);
  long double sum = 0;
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) sum += (band_of(problem, entry).*count)();
  return static_cast<double>(sum);
}

}  // namespace

double visible_pairs(const Problem& problem) {
  return sum_over_batch(problem, &Band::pairs) * static_cast<double>(problem.heads);
}

double flop_count(const Problem& problem) {
  const auto head_dim = static_cast<double>(problem.head_dim);
  const auto value_dim = static_cast<double>(problem.value_dim);
  const double forward = problem.pass == Pass::backward ? 0 : 2 * (head_dim + value_dim);
  const double backward = problem.pass == Pass::forward ? 0 : 2 * (3 * head_dim + 2 * value_dim);
  return (forward + backward) * visible_pairs(problem);
}

double bytes_moved(const Problem& problem) {
  const double row_bytes =
      static_cast<double>(problem.head_dim + problem.value_dim) * static_cast<double>(size_of(problem.dtype));
  const double queries = static_cast<double>(problem.total_queries() * problem.heads) * row_bytes;
  const double key_bytes = static_cast<double>(problem.kv_heads) * row_bytes;
  double forward = queries + sum_over_batch(problem, &Band::keys_seen) * key_bytes;
  if (problem.mask) {
    const double visible_share = visible_pairs(problem) / static_cast<double>(problem.batch * problem.heads) /
                                 static_cast<double>(problem.seq_len) / static_cast<double>(problem.kv_len);
    forward += static_cast<double>(element_count(problem.mask->shape) * size_of(problem.mask->dtype)) *
               visible_share;
  }
  const double backward = forward + queries + static_cast<double>(problem.total_keys()) * key_bytes;
  return (problem.pass == Pass::backward ? 0 : forward) + (problem.pass == Pass::forward ? 0 : backward);
}

double tensor_bytes(const Problem& problem) {
  double bytes = 0;
  for (const TensorSpec& spec : tensor_specs(problem)) bytes += static_cast<double>(byte_size(spec.view));
  return bytes;
}

}  // namespace sdpa
