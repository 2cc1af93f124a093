#include "reference/bias_gradients.hpp"

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "reference/query_rows.hpp"

namespace sdpa::reference {
namespace {

/// The queries in progress hold a gradient for each key, and about this many in all.
constexpr std::int64_t gradients_at_once = 1 << 21;

}  // namespace

void BiasGradients::Sum::add(const Sum& other) {
  add_scaled(values, 1, other.values);
  variance += other.variance;
  terms += other.terms;
  squared_terms += other.squared_terms;
}

BiasGradients::BiasGradients(const Definition& definition, const Tensors& host, ThreadPool& pool)
    : definition_(definition), host_(host) {
  const Problem& problem = definition.problem();
  if (const TensorView& dmask = host.dmask)
    mask_rows_.assign(element_count(dmask.shape) / dmask.shape[3], {std::vector<double>(dmask.shape[3])});
  if (host.dsinks) sinks_.assign(problem.heads, {{0.0}});

  std::vector<RowPosition> queries;
  const auto flush = [&] {
    std::vector<Shares> shares(queries.size());
    pool.run(std::ssize(queries), [&](std::int64_t index, int /*thread*/) {
      const Softmax softmax = compute_queries(definition, {&queries[index], 1}).front().softmax;
      shares[index] = shares_of(queries[index], softmax);
    });
    // In order, so that the figures do not depend on the threads.
    for (std::size_t i = 0; i < queries.size(); ++i) {
      if (host.dmask) mask_rows_[mask_row_of(queries[i])].add(shares[i].mask);
      if (host.dsinks) sinks_[queries[i].head].add(shares[i].sink);
    }
    queries.clear();
  };
  const std::int64_t at_once = std::max<std::int64_t>(pool.size(), gradients_at_once / (problem.kv_len + 32));
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    for (std::int64_t head = 0; head < problem.heads; ++head) {
      for (std::int64_t row = 0; row < problem.seq_len_of(entry); ++row) {
        queries.push_back({entry, head, row});
        if (std::ssize(queries) == at_once) flush();
      }
    }
  }
  flush();
}

std::size_t BiasGradients::mask_row_of(const RowPosition& query) const {
  const Extents& shape = host_.dmask.shape;
  return (query.entry % shape[0] * shape[1] + query.head % shape[1]) * shape[2] + query.row % shape[2];
}

BiasGradients::Shares BiasGradients::shares_of(const RowPosition& query, const Softmax& softmax) const {
  Shares shares{{std::vector<double>(host_.dmask.shape[3])}, {{0.0}}};
  if (softmax.sum == 0) return shares;  // It sees no key.
  const auto add = [&](Sum& sum, std::size_t column, const Score& score, double kept, const Dot& upstream) {
    const ScoreGradient gradient =
        definition_.bias_gradient(definition_.weight(score, softmax), softmax, kept, upstream);
    sum.values[column] += gradient.value;
    sum.variance += gradient.variance;
    sum.squared_terms += square(gradient.value);
    sum.terms = 1;
  };
  if (host_.dsinks) {
    // A sink is a key whose value is zero.
    const double sink = definition_.sink(query.head);
    add(shares.sink, 0, {.value = sink, .variance = definition_.roundings().stored * square(sink)}, 1, {});
  }
  if (!host_.dmask) return shares;

  std::vector<double> q, grad_out, k, v;
  definition_.load(&Tensors::q, query, q);
  definition_.load(&Tensors::grad_out, query, grad_out);
  const SeenKeys keys = definition_.keys_seen_by(query);
  for (std::int64_t at = 0; at < keys.size(); ++at) {
    const RowPosition key{query.entry, query.head / definition_.group(), keys[at]};
    definition_.load(&Tensors::k, key, k);
    const Score score = definition_.score(query, key.row, q, k);
    if (!score.visible()) continue;
    definition_.load(&Tensors::v, key, v);
    add(shares.mask, key.row % shares.mask.values.size(), score, definition_.dropout_factor(query, key.row),
        definition_.product(grad_out, v));
  }
  // In one column, the error of delta adds up over the keys and does not average out.
  if (shares.mask.values.size() == 1) shares.mask.variance += softmax.delta_variance;
  return shares;
}

Tally BiasGradients::tally(TensorMember member, bool may_be_spoilt) const {
  const TensorView& view = host_.*member;
  const bool is_mask = member == &Tensors::dmask;
  const std::vector<Sum>& sums = is_mask ? mask_rows_ : sinks_;
  // A mask from a file may have a narrower type than q.
  const DTypeTraits& type = traits_of(view.dtype);
  const Extents& shape = view.shape;
  Tally tally;
  std::vector<double> actual;
  for (std::int64_t row = 0; row < std::ssize(sums); ++row) {
    const Sum& sum = sums[row];
    actual.resize(sum.values.size());
    load_elements(view.data, view.dtype, row * std::ssize(actual), actual);
    const double variance =
        sum.variance + definition_.sum_variance(sum.terms, sum.squared_terms, sum.values) +
        square(std::ldexp(0.5, -type.precision)) * (sum.squared_terms + squared_norm(sum.values)) +
        square(type.smallest_subnormal()) * static_cast<double>(actual.size());
    const RowPosition position =
        is_mask ? RowPosition{row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]}
                : RowPosition{0, row, 0};
    tally.add({member, position, sum.values, variance, false, false}, actual, view.dtype, may_be_spoilt);
  }
  return tally;
}

}  // namespace sdpa::reference
