#include "reference/query_rows.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/dtype.hpp"

namespace sdpa::reference {
namespace {

/// A fused backward pass gets each row's sum back from its logarithm. Fast ones are good to 2^-18 in float32,
/// as oneDNN's is, and that scales the whole row.
constexpr double logarithm_roundings = 64 * 64;

struct Query {
  RowPosition position;
  SeenKeys keys;
  std::int64_t next = 0;  ///< Of those, in the sweep in progress.
  std::vector<double> q, grad_out;
  std::vector<Score> scores;
  std::vector<Weight> weights;
  QueryResult result;
  double visible = 0;
  double contenders = 0;        ///< Keys whose weight is in serious doubt.
  double squared_terms = 0;     ///< Of the sum in progress.
  double squared_partials = 0;  ///< Of the same: its value after each term.
  double absorbed = 0;          ///< The weight that a running sum loses, or gains, in one direction.
  double absorbed_size = 0;     ///< Of what the keys that are lost whole add to the output.
  double last_term = 0;
  double repeated_terms = 0;    ///< Of the output's sum: those that are the size of the one before.
  double mean_key = 0;          ///< The weighted mean of a key's squared share in dq.
  std::vector<double> flushed;  ///< What the weights that may be flushed add to dq. Such losses add up.
  std::vector<double> lost;     ///< What the weights that FP8 makes zero add to the output.
  TruncatedSum truncated;       ///< The sum in progress: the output, and then dq.
  TruncatedSum truncated_weights;
};

/// The key that a sweep has reached.
struct Key {
  std::int64_t index = 0;
  std::vector<double> k, v;
  double k_norm = 0;
  double v_norm = 0;
};

class QueryBlock {
 public:
  QueryBlock(const Definition& definition, std::span<const RowPosition> positions)
      : definition_(definition),
        roundings_(definition.roundings()),
        backward_(definition.problem().has_backward()) {
    for (const RowPosition& position : positions) {
      Query& query = queries_.emplace_back(position, definition.keys_seen_by(position));
      definition.load(&Tensors::q, position, query.q);
      query.scores.resize(static_cast<std::size_t>(query.keys.size()));
      query.result.out.values.resize(static_cast<std::size_t>(definition.problem().value_dim));
      if (!backward_) continue;
      definition.load(&Tensors::grad_out, position, query.grad_out);
      query.result.dq.values.resize(query.q.size());
    }
  }

  std::vector<QueryResult> compute() {
    sweep(true, false, [&](Query& query, const Key& key, std::size_t at) {
      query.scores[at] = definition_.score(query.position, key.index, query.q, key.k);
    });
    for (Query& query : queries_) {
      normalise(query);
      if (definition_.reads_mask()) read_draws(query);
      if (definition_.problem().return_lse) query.result.lse = log_of_sum(query);
    }
    sweep_visible(false, std::bind_front(&QueryBlock::add_value, this));
    for (Query& query : queries_) finish_output(query);
    sweep_visible(false, std::bind_front(&QueryBlock::add_weight_error, this));
    const std::optional<Truncation>& truncation = definition_.truncation();
    if (truncation) truncate_outputs(*truncation);
    if (backward_) sweep_visible(true, std::bind_front(&QueryBlock::add_gradient, this));
    if (backward_ && truncation) truncate_gradients(*truncation);

    std::vector<QueryResult> results;
    for (Query& query : queries_) {
      ExactRow& dq = query.result.dq;
      // The error of delta is the same for every key, so its shares add up and do not average out.
      dq.variance += variance_of_sum(query, dq.values) +
                     query.result.softmax.delta_variance * query.mean_key + squared_norm(query.flushed);
      definition_.turn_back(query.result.out);
      results.push_back(std::move(query.result));
    }
    return results;
  }

 private:
  /// INT64_MAX once every query has had all its keys.
  std::int64_t next_key() const {
    std::int64_t first = INT64_MAX;
    for (const Query& query : queries_) first = std::min(first, query.keys[query.next]);
    return first;
  }

  template <typename Visitor>
  void sweep(bool with_k, bool with_v, const Visitor& visit) {
    const std::int64_t entry = queries_[0].position.entry;
    const std::int64_t kv_head = queries_[0].position.head / definition_.group();
    Key key;
    for (Query& query : queries_) query.next = 0;
    for (key.index = next_key(); key.index != INT64_MAX; key.index = next_key()) {
      if (with_k) definition_.load(&Tensors::k, {entry, kv_head, key.index}, key.k);
      if (with_v) definition_.load(&Tensors::v, {entry, kv_head, key.index}, key.v);
      key.k_norm = squared_norm(key.k);
      key.v_norm = squared_norm(key.v);
      for (Query& query : queries_) {
        if (query.keys[query.next] == key.index) visit(query, key, static_cast<std::size_t>(query.next++));
      }
    }
  }

  template <typename Step>
  void sweep_visible(bool with_k, const Step& step) {
    sweep(with_k, true, [&](Query& query, const Key& key, std::size_t at) {
      if (query.scores[at].visible())
        step(query, key, at, definition_.dropout_factor(query.position, key.index));
    });
  }

  void normalise(Query& query) const {
    Softmax& softmax = query.result.softmax;
    const double sink = definition_.sink(query.position.head);
    softmax.max = sink;
    for (const Score& score : query.scores) {
      query.visible += score.visible() ? 1 : 0;
      if (!(score.value > softmax.max)) continue;
      softmax.max = score.value;
      softmax.max_deviation = std::sqrt(score.unavoidable_variance);
    }
    if (query.visible == 0) return;
    if (backward_) note_earlier_maxima(query);
    softmax.sum = std::exp(sink - softmax.max);
    for (const Score& score : query.scores) softmax.sum += std::exp(score.value - softmax.max);

    query.weights.resize(query.scores.size());
    for (std::size_t at = 0; at < query.scores.size(); ++at) {
      if (!query.scores[at].visible()) continue;
      const Weight& weight = query.weights[at] = definition_.weight(query.scores[at], softmax);
      softmax.sum_variance += weight.variance;
      if (weight.value < roundings_.absorbed) query.absorbed += weight.value;
      if (weight.variance > 1e-4) ++query.contenders;
    }
    query.absorbed += repeated_rounding(query);
    softmax.sum_variance +=
        square(query.absorbed) +
        roundings_.accumulated * (query.visible + 4 * square(softmax.max) + logarithm_roundings);
    softmax.sum_variance = std::min(softmax.sum_variance, 1.0);
    query.result.ill_conditioned = softmax.max_deviation > 0.05 && query.contenders > 1;
  }

  void note_earlier_maxima(Query& query) const {
    // Selected keys come in any order, so any of them may lead.
    if (definition_.problem().top_k > 0) return query.result.softmax.earlier_max.fill(-INFINITY);
    double running = -INFINITY;
    std::int64_t at = 0;
    std::int64_t end = 16;
    for (double& earlier : query.result.softmax.earlier_max) {
      for (; query.keys[at] < end; ++at) running = std::max(running, query.scores[at].value);
      earlier = running;
      end *= 2;
    }
  }

  /// Terms that are nearly equal round the same way each time that one joins a larger sum, so their errors
  /// add up. What decides is where each lies between two steps of the sum, taken here as an angle.
  double repeated_rounding(const Query& query) const {
    const double sum = query.result.softmax.sum;
    if (!std::isfinite(sum)) return 0;
    const double step = 2 * roundings_.absorbed * std::exp2(std::ilogb(sum)) / sum;
    const auto wave = [](double turns) { return 4 * std::abs(turns - std::floor(turns) - 0.5) - 1; };
    double terms = 0;
    std::array<double, 2> direction{};
    for (const Weight& weight : query.weights) {
      // The largest is one before it is divided, and adds up exactly.
      if (weight.value < roundings_.absorbed || weight.value == 1 / sum) continue;
      ++terms;
      direction[0] += wave(weight.value / step);
      direction[1] += wave(weight.value / step + 0.25);
    }
    const double alike = std::abs(direction[0]) + std::abs(direction[1]) - 3 * std::sqrt(terms);
    return std::max(alike, 0.0) * step / std::sqrt(12.0);
  }

  ExactRow log_of_sum(const Query& query) const {
    const Softmax& softmax = query.result.softmax;
    if (query.visible == 0) return {{softmax.max}, square(0x1p-22) * (1 + square(softmax.max))};
    const double value = softmax.max + std::log(softmax.sum);
    // It is float32 whatever the dtype. A weight's variance is capped, and the error of a huge score is not.
    double variance = softmax.sum_variance + square(softmax.max_deviation) + roundings_.narrow_weight +
                      square(0x1p-24) * (1 + square(value) + square(softmax.max));
    double in_common = 0;
    for (std::size_t at = 0; at < query.scores.size(); ++at) {
      variance += square(query.weights[at].value) * query.scores[at].variance;
      in_common += query.weights[at].value * std::sqrt(query.scores[at].variance);
    }
    // The turned q is rounded once for all keys, so that does not average out.
    if (definition_.problem().kv_rotation) variance += square(in_common);
    return {{value}, variance};
  }

  void read_draws(Query& query) const {
    const RevealedKeys& revealed = definition_.revealed(query.position.entry);
    const double least = definition_.least_visible_weight();
    query.result.draws.resize(query.result.out.values.size());
    for (std::int64_t column = 0; column < revealed.count() && query.visible > 0; ++column) {
      const std::int64_t key = revealed.key_of(column);
      const auto at = query.keys.place_of(key);
      if (!at) continue;
      const Weight& weight = query.weights[*at];
      if (!(weight.value > least && weight.variance < square(weight.value) / 4)) continue;
      query.result.draws[column] =
          definition_.dropout_factor(query.position, key) == 0 ? Draw::dropped : Draw::kept;
    }
  }

  /// Every eighth is enough, as they change slowly.
  static void note_partial_sum(Query& query, std::size_t at, std::span<const double> sum) {
    if (at % 8 == 7) query.squared_partials += 8 * squared_norm(sum);
  }

  /// Each addition rounds the sum so far. Terms that first pile up and then cancel, as those of a V that
  /// rises through zero do, make that far larger than the terms and the result suggest.
  double variance_of_sum(Query& query, std::span<const double> result) const {
    const double terms = std::exchange(query.squared_terms, 0);
    const double usual = query.visible * (terms / 2 + squared_norm(result));
    const double beyond = std::exchange(query.squared_partials, 0) - usual;
    return definition_.sum_variance(query.visible, terms, result) +
           (beyond > 0 ? roundings_.accumulated * beyond : 0);
  }

  void add_value(Query& query, const Key& key, std::size_t at, double kept) const {
    const double weight = query.weights[at].value;
    ExactRow& out = query.result.out;
    add_scaled(out.values, kept * weight, key.v);
    note_partial_sum(query, at, out.values);
    const double size = square(kept) * key.v_norm;
    const double term = square(weight) * size;
    query.squared_terms += term;
    if (term > 0 && term == std::exchange(query.last_term, term)) ++query.repeated_terms;
    out.variance += (roundings_.stored * square(weight) + roundings_.underflow) * size;
    if (weight < roundings_.absorbed) query.absorbed_size += weight * std::sqrt(size);
    if (roundings_.narrow_step == 0) return;
    const double step = roundings_.narrow_step / query.result.softmax.sum;
    out.variance +=
        (roundings_.narrow_weight * square(weight) + std::min(square(step) / 12, square(weight))) * size;
    query.lost.resize(key.v.size());
    if (weight < step) add_scaled(query.lost, kept * weight, key.v);
  }

  void finish_output(Query& query) const {
    ExactRow& out = query.result.out;
    Softmax& softmax = query.result.softmax;
    out.variance += variance_of_sum(query, out.values) + square(query.absorbed) * squared_norm(out.values) +
                    square(query.absorbed_size);
    // Equal terms round the same way each time.
    out.variance += roundings_.accumulated * square(query.repeated_terms / 2) * squared_norm(out.values);
    // Weights that are nearly equal all round the same way in FP8, which scales the whole row.
    if (!query.lost.empty())
      out.variance += roundings_.narrow_weight * squared_norm(out.values) + squared_norm(query.lost);
    if (const double sink = definition_.sink(query.position.head); sink != -INFINITY && query.visible > 0) {
      // A sink is a key whose value is zero.
      const Score score{.value = sink, .variance = roundings_.stored * square(sink)};
      out.variance += definition_.weight(score, softmax).variance * squared_norm(out.values);
    }
    if (!backward_) return;
    const Dot delta = dot(query.grad_out, out.values);
    softmax.delta = delta.sum;
    const auto length = static_cast<double>(out.values.size());
    softmax.delta_variance =
        definition_.dot_variance(delta, std::ssize(out.values)) +
        out.variance * squared_norm(query.grad_out) / length +
        (roundings_.accumulated * query.visible + square(query.absorbed)) * square(delta.sum);
  }

  /// An error in one weight moves the output towards that key's value, or away from it.
  void add_weight_error(Query& query, const Key& key, std::size_t at, double kept) const {
    const Weight& weight = query.weights[at];
    query.result.out.variance += weight.variance * squared_distance(kept, key.v, query.result.out.values);
    if (!backward_) return;
    Softmax& softmax = query.result.softmax;
    const Dot upstream = definition_.product(query.grad_out, key.v);
    softmax.delta_bias += kept * weight.value * upstream.loss;
    softmax.delta_variance +=
        weight.variance * square(kept * upstream.sum - softmax.delta) +
        square(kept * weight.value) * definition_.dot_variance(upstream, std::ssize(key.v));
  }

  void truncate_outputs(const Truncation& truncation) {
    constexpr std::array one{1.0};
    for (Query& query : queries_) {
      query.truncated = {truncation, query.result.out.values};
      query.truncated_weights = {truncation, one};
    }
    sweep_visible(false, [&](Query& query, const Key& key, std::size_t at, double kept) {
      query.truncated.add(key.index, kept * query.weights[at].value, key.v);
      query.truncated_weights.add(key.index, query.weights[at].value, one);
    });
    for (Query& query : queries_) {
      ExactRow& out = query.result.out;
      const std::vector<double> loss = query.truncated.loss();
      // Half-precision kernels may add up the weights on tensor cores too, as FlashInfer's do. That loss
      // works against the other.
      const double weight_loss =
          is_half(definition_.problem().source_dtype()) ? query.truncated_weights.loss()[0] : 0;
      out.variance += std::max(squared_norm(loss), square(weight_loss) * squared_norm(out.values));
      if (!backward_) continue;
      Softmax& softmax = query.result.softmax;
      const Dot delta_loss = dot(query.grad_out, loss);
      // So do the losses of delta and of grad_out . v.
      if (std::abs(delta_loss.sum) > std::abs(softmax.delta_bias)) softmax.delta_bias = delta_loss.sum;
      softmax.delta_variance += square(softmax.delta_bias) + delta_loss.squares;
    }
  }

  void truncate_gradients(const Truncation& truncation) {
    for (Query& query : queries_) query.truncated = {truncation, query.result.dq.values};
    sweep_visible(true, [&](Query& query, const Key& key, std::size_t at, double kept) {
      query.truncated.add(key.index, gradient_of(query, key, at, kept).value, key.k);
    });
    for (Query& query : queries_) query.result.dq.variance += squared_norm(query.truncated.loss());
  }

  ScoreGradient gradient_of(const Query& query, const Key& key, std::size_t at, double kept) const {
    return definition_.score_gradient(query.scores[at], query.weights[at], query.result.softmax, kept,
                                      definition_.product(query.grad_out, key.v));
  }

  void add_gradient(Query& query, const Key& key, std::size_t at, double kept) const {
    const ScoreGradient gradient = gradient_of(query, key, at, kept);
    add_scaled(query.result.dq.values, gradient.value, key.k);
    note_partial_sum(query, at, query.result.dq.values);
    query.result.dq.variance += gradient.variance * key.k_norm;
    query.squared_terms += square(gradient.value) * key.k_norm;
    if (query.scores[at].value - query.result.softmax.max < roundings_.flushed) {
      query.flushed.resize(key.k.size());
      add_scaled(query.flushed, gradient.value, key.k);
    }
    query.mean_key += query.weights[at].value * square(query.scores[at].slope) * key.k_norm;
  }

  const Definition& definition_;
  const Roundings& roundings_;
  bool backward_;
  std::vector<Query> queries_;
};

}  // namespace

std::vector<QueryResult> compute_queries(const Definition& definition, std::span<const RowPosition> queries) {
  return QueryBlock(definition, queries).compute();
}

}  // namespace sdpa::reference
