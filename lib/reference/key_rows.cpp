#include "reference/key_rows.hpp"

namespace sdpa::reference {
namespace {

struct Key {
  std::int64_t index = 0;
  std::vector<double> k, v;
  KeyResult result;
  double terms = 0;
  double dk_squared_terms = 0;
  double dv_squared_terms = 0;
};

struct Query {
  RowPosition position;
  std::vector<double> q, grad_out;
  double q_norm = 0;
  double grad_norm = 0;
};

void add_pair(const Definition& definition, const Query& query, const Softmax& softmax, Key& key) {
  const Score score = definition.score(query.position, key.index, query.q, key.k);
  if (!score.visible()) return;
  const Weight weight = definition.weight(score, softmax);
  const double kept = definition.dropout_factor(query.position, key.index);
  const Roundings& roundings = definition.roundings();
  ++key.terms;

  add_scaled(key.result.dv.values, kept * weight.value, query.grad_out);
  const double weight_variance = weight.variance +
                                 square(weight.value) * (softmax.sum_variance + roundings.stored) +
                                 roundings.underflow;
  key.result.dv.variance += square(kept) * weight_variance * query.grad_norm;
  key.dv_squared_terms += square(kept * weight.value) * query.grad_norm;

  const ScoreGradient gradient =
      definition.score_gradient(score, weight, softmax, kept, dot(query.grad_out, key.v));
  add_scaled(key.result.dk.values, gradient.value, query.q);
  key.result.dk.variance += gradient.variance * query.q_norm;
  key.dk_squared_terms += square(gradient.value) * query.q_norm;
}

}  // namespace

std::vector<KeyResult> compute_keys(const Definition& definition, std::span<const RowPosition> keys,
                                    std::span<const Softmax> softmaxes) {
  std::vector<Key> block;
  for (const RowPosition& position : keys) {
    Key& key = block.emplace_back(position.row);
    definition.load(&Tensors::k, position, key.k);
    definition.load(&Tensors::v, position, key.v);
    key.result.dk.values.resize(key.k.size());
    key.result.dv.values.resize(key.v.size());
  }

  const std::int64_t length = definition.problem().seq_len_of(keys[0].entry);
  Query query;
  for (std::int64_t index = 0; index < std::ssize(softmaxes); ++index) {
    query.position = {keys[0].entry, keys[0].head * definition.group() + index / length, index % length};
    const KeyRange seen = definition.keys_of(query.position);
    bool loaded = false;
    for (Key& key : block) {
      if (!seen.holds(key.index)) continue;
      if (!loaded) {
        definition.load(&Tensors::q, query.position, query.q);
        definition.load(&Tensors::grad_out, query.position, query.grad_out);
        query.q_norm = squared_norm(query.q);
        query.grad_norm = squared_norm(query.grad_out);
        loaded = true;
      }
      add_pair(definition, query, softmaxes[index], key);
    }
  }

  std::vector<KeyResult> results;
  for (Key& key : block) {
    key.result.dk.variance += definition.sum_variance(key.terms, key.dk_squared_terms, key.result.dk.values);
    key.result.dv.variance += definition.sum_variance(key.terms, key.dv_squared_terms, key.result.dv.values);
    results.push_back(std::move(key.result));
  }
  return results;
}

}  // namespace sdpa::reference
