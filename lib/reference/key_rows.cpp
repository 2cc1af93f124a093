#include "reference/key_rows.hpp"

#include <bit>
#include <functional>
#include <utility>

namespace sdpa::reference {
namespace {

/// What a running sum in float32 loses. Terms that repeat, as under a grad_out of ones, round the same way
/// each time, so the loss grows with their number and not with its root.
class RunningSum {
 public:
  void add(double factor, std::span<const double> term, std::span<const double> exact) {
    sum_.resize(term.size());
    for (std::size_t i = 0; i < term.size(); ++i) sum_[i] += static_cast<float>(factor * term[i]);
    // The direction changes as the sum doubles. One stretch must not excuse another by luck.
    if (std::has_single_bit(++terms_)) close_stretch(exact);
  }

  /// The squared loss, beyond twice what independent roundings would give.
  double excess(std::span<const double> exact, double usual_variance) {
    close_stretch(exact);
    return std::isfinite(squared_loss_) ? std::max(squared_loss_ - 4 * usual_variance, 0.0) : 0;
  }

 private:
  void close_stretch(std::span<const double> exact) {
    loss_.resize(sum_.size());
    for (std::size_t i = 0; i < sum_.size(); ++i) {
      const double before = std::exchange(loss_[i], sum_[i] - exact[i]);
      squared_loss_ += square(loss_[i] - before);
    }
  }

  std::vector<float> sum_;
  std::vector<double> loss_;
  double squared_loss_ = 0;
  std::uint64_t terms_ = 0;
};

struct KeySums {
  std::int64_t index = 0;
  std::int64_t keys_before = 0;  ///< At most, in the order in which a kernel takes a query's keys.
  std::vector<double> k, v;
  KeyResult result;
  double terms = 0;
  double dk_squared_terms = 0;
  double dv_squared_terms = 0;
  bool is_float32 = false;  ///< In a narrower type, the rounding of the result hides that of the sum.
  RunningSum running_dk, running_dv;
  TruncatedSum truncated_dk, truncated_dv;
  std::vector<double> dk_bias;  ///< From each query's delta_bias.
  /// The terms whose weights may be flushed to zero. Those losses add up, and do not average out.
  std::vector<double> flushed_dk, flushed_dv;
};

struct SeenQuery {
  std::int64_t index = 0;  ///< Among all that read the KV head.
  RowPosition position;
  Softmax softmax;
  std::vector<double> q, grad_out;
  double q_norm = 0;
  double grad_norm = 0;
};

/// A query and a key that it sees.
struct Pair {
  Score score;
  Weight weight;
  double kept;
  ScoreGradient gradient;
  /// For a weight that reads as dropped, but is too small to show in the output: what it would add if kept.
  double doubtful_weight = 0;
  double doubtful_gradient = 0;
};

/// Autograd may go through the maximum that is subtracted from the scores. That gradient is zero but for the
/// rounding of delta, and all of it lands on the key with the largest score. In an online softmax, each key
/// that leads for a time gets the share of the keys up to its tile's end, none of which weighs more than it.
double variance_through_maximum(const Roundings& roundings, const SeenQuery& query, const Pair& pair,
                                std::int64_t key) {
  constexpr double tile = 128;
  if (!query.softmax.may_lead(key, pair.score.value)) return 0;
  const double share = std::min(1.0, (static_cast<double>(key) + tile) * pair.weight.value);
  return square(share * pair.score.slope) * query.softmax.delta_variance * roundings.accumulated /
         roundings.stored;
}

void add_pair(const Roundings& roundings, const SeenQuery& query, const Pair& pair, KeySums& key) {
  const auto& [score, weight, kept, gradient, doubtful_weight, doubtful_gradient] = pair;
  ++key.terms;

  add_scaled(key.result.dv.values, kept * weight.value, query.grad_out);
  const double weight_variance = weight.variance +
                                 square(weight.value) * (query.softmax.sum_variance + roundings.stored) +
                                 roundings.underflow;
  key.result.dv.variance += square(kept) * weight_variance * query.grad_norm;
  key.dv_squared_terms += square(kept * weight.value) * query.grad_norm;

  add_scaled(key.result.dk.values, gradient.value, query.q);
  key.result.dk.variance +=
      (gradient.variance + variance_through_maximum(roundings, query, pair, key.keys_before)) * query.q_norm;
  key.dk_squared_terms += square(gradient.value) * query.q_norm;

  if (key.is_float32) {
    key.running_dv.add(kept * weight.value, query.grad_out, key.result.dv.values);
    key.running_dk.add(gradient.value, query.q, key.result.dk.values);
  }

  if (doubtful_weight > 0) {
    add_scaled(key.flushed_dv, doubtful_weight, query.grad_out);
    add_scaled(key.flushed_dk, doubtful_gradient, query.q);
  }
  if (score.value - query.softmax.max >= roundings.flushed) return;
  add_scaled(key.flushed_dv, kept * weight.value, query.grad_out);
  add_scaled(key.flushed_dk, gradient.value, query.q);
}

void truncate_pair(const SeenQuery& query, const Pair& pair, KeySums& key) {
  key.truncated_dv.add(query.index, pair.kept * pair.weight.value, query.grad_out);
  key.truncated_dk.add(query.index, pair.gradient.value, query.q);
  add_scaled(key.dk_bias, pair.score.slope * pair.weight.value * query.softmax.delta_bias, query.q);
}

template <typename Visitor>
void for_each_pair(const Definition& definition, std::span<const RowPosition> queries,
                   std::span<const Softmax> softmaxes, std::span<KeySums> block, const Visitor& visit) {
  SeenQuery query;
  for (std::size_t i = 0; i < queries.size(); ++i) {
    query.position = queries[i];
    query.index = queries[i].head % definition.group() * definition.problem().seq_len_of(queries[i].entry) +
                  queries[i].row;
    const KeyRange seen = definition.keys_of(query.position);
    bool loaded = false;
    for (KeySums& key : block) {
      if (!seen.holds(key.index) || !definition.is_selected(query.position, key.index)) continue;
      if (!loaded) {
        definition.load(&Tensors::q, query.position, query.q);
        definition.load(&Tensors::grad_out, query.position, query.grad_out);
        query.q_norm = squared_norm(query.q);
        query.grad_norm = squared_norm(query.grad_out);
        query.softmax = softmaxes[i];
        loaded = true;
      }
      const Score score = definition.score(query.position, key.index, query.q, key.k);
      if (!score.visible()) continue;
      const Weight weight = definition.weight(score, query.softmax);
      const double kept = definition.dropout_factor(query.position, key.index);
      const Dot upstream = definition.product(query.grad_out, key.v);
      Pair pair{score, weight, kept, definition.score_gradient(score, weight, query.softmax, kept, upstream)};
      if (kept == 0 && definition.reads_mask() && weight.value <= definition.least_visible_weight()) {
        pair.doubtful_weight = weight.value / (1 - definition.problem().dropout);
        pair.doubtful_gradient = score.slope * pair.doubtful_weight * upstream.sum;
      }
      visit(query, pair, key);
    }
  }
}

}  // namespace

std::vector<KeyResult> compute_keys(const Definition& definition, std::span<const RowPosition> keys,
                                    std::span<const RowPosition> queries,
                                    std::span<const Softmax> softmaxes) {
  std::vector<KeySums> block;
  for (const RowPosition& position : keys) {
    const Problem& problem = definition.problem();
    KeySums& key = block.emplace_back(
        position.row, problem.top_k > 0 ? std::min(problem.most_selected(), problem.kv_len) : position.row);
    key.is_float32 = problem.dtype == DType::float32;
    definition.load(&Tensors::k, position, key.k);
    definition.load(&Tensors::v, position, key.v);
    key.result.dk.values.resize(key.k.size());
    key.result.dv.values.resize(key.v.size());
    key.flushed_dk.resize(key.k.size());
    key.flushed_dv.resize(key.v.size());
  }

  for_each_pair(definition, queries, softmaxes, block, std::bind_front(add_pair, definition.roundings()));
  if (const std::optional<Truncation>& truncation = definition.truncation()) {
    for (KeySums& key : block) {
      key.truncated_dk = {*truncation, key.result.dk.values};
      key.truncated_dv = {*truncation, key.result.dv.values};
      key.dk_bias.resize(key.k.size());
    }
    for_each_pair(definition, queries, softmaxes, block, truncate_pair);
    for (KeySums& key : block) {
      key.result.dk.variance += squared_norm(key.truncated_dk.loss()) + squared_norm(key.dk_bias);
      key.result.dv.variance += squared_norm(key.truncated_dv.loss());
    }
  }

  std::vector<KeyResult> results;
  for (KeySums& key : block) {
    key.result.dk.variance += definition.sum_variance(key.terms, key.dk_squared_terms, key.result.dk.values);
    key.result.dv.variance += definition.sum_variance(key.terms, key.dv_squared_terms, key.result.dv.values);
    key.result.dk.variance += key.running_dk.excess(key.result.dk.values, key.result.dk.variance);
    key.result.dv.variance += key.running_dv.excess(key.result.dv.values, key.result.dv.variance);
    key.result.dk.variance += squared_norm(key.flushed_dk);
    key.result.dv.variance += squared_norm(key.flushed_dv);
    results.push_back(std::move(key.result));
  }
  return results;
}

}  // namespace sdpa::reference
