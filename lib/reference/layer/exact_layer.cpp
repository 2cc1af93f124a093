#include "reference/layer/exact_layer.hpp"

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "core/layer.hpp"
#include "core/work.hpp"
#include "reference/exact_rows.hpp"
#include "reference/layer/dense.hpp"
#include "reference/row_sample.hpp"
#include "support/random.hpp"

namespace sdpa::reference {
namespace {

/// In reference_cost's units. No screen covers the rest of a layer, so the first is a minute of one core.
constexpr double layer_budget = 1e11;
constexpr double layer_spot_budget = 2e8;
constexpr double fewest_tokens = 32;

using Indices = std::vector<std::int64_t>;

Indices all_below(std::int64_t count) {
  Indices indices(static_cast<std::size_t>(count));
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

/// The last, where tiles end unevenly, and seeded others.
Indices some_below(std::int64_t total, double count, Random& random) {
  Indices indices = spread(total, std::max(count, 1.0), random);
  indices.back() = total - 1;
  return indices;
}

/// A weight as a product takes it: one row for each output.
struct LayerWeight {
  Dense matrix;
  std::vector<double> input_gains;  ///< For each input: its column's squared norm.

  explicit LayerWeight(Dense rows) : matrix(std::move(rows)), input_gains(matrix.columns) {
    for (std::int64_t i = 0; i < std::ssize(matrix.values); ++i)
      input_gains[i % matrix.columns] += square(matrix.values[i]);
  }
  /// What the squared norm of an error among these inputs is multiplied by.
  double gain(std::int64_t first, std::int64_t count) const {
    return std::reduce(input_gains.begin() + first, input_gains.begin() + first + count) /
           static_cast<double>(count);
  }
};

/// q, k, v or grad_out of one sequence, or a result for them, with a token's heads side by side.
struct HeadRows {
  Dense values;
  Dense variances;  ///< Of a result, for each token and head.

  HeadRows(std::int64_t tokens, std::int64_t heads, std::int64_t size)
      : values(tokens, heads * size), variances(tokens, heads) {}
};

class ExactLayer {
 public:
  ExactLayer(const Problem& layer, const Tensors& host, DeviceKind device, const TokenSample& sample,
             ThreadPool& pool)
      : layer_(layer),
        host_(host),
        device_(device),
        sample_(sample),
        pool_(pool),
        attention_(attention_of(layer)),
        plain_(attention_, host, device, false) {
    if (!sample.has_gradients) attention_.pass = Pass::forward;
    for (const TensorView& view : {host.w_q, host.w_k, host.w_v, host.w_out}) {
      const Dense& matrix = forward_.emplace_back(load_rows(view, 0, all_below(view.shape[2]))).matrix;
      if (sample.has_gradients) backward_.emplace_back(matrix.transposed());
    }
  }

  void compute(std::int64_t entry, std::span<double> out, std::span<double> dx) {
    input_variance_ = 0;
    inner_ = host_;
    const Indices everyone = all_below(layer_.seq_len);
    const Dense x = load_rows(host_.x, entry, everyone);
    const Dense q = project(load_rows(host_.x, entry, sample_.tokens), sample_.tokens, forward_[0],
                            &Tensors::q, layer_.head_dim);
    const Dense k = project(x, everyone, forward_[1], &Tensors::k, layer_.head_dim);
    const Dense v = project(x, everyone, forward_[2], &Tensors::v, layer_.value_dim);
    std::optional<Dense> grad_out;
    if (sample_.has_gradients) {
      grad_out = project(load_rows(host_.grad_out, entry, sample_.tokens), sample_.tokens, backward_[3],
                         &Tensors::grad_out, layer_.value_dim);
    }
    const std::vector<HeadRows> results = attend(entry);
    add_projected(results[0], forward_[3], out);
    for (std::size_t i = 1; i < results.size(); ++i) add_projected(results[i], backward_[i - 1], dx);
  }

 private:
  /// Of a product's outputs together, each a sum over `input`.
  double product_variance(std::span<const double> input, double gain, std::span<const double> outputs) const {
    const auto count = static_cast<double>(outputs.size());
    const Dot typical{std::sqrt(squared_norm(outputs) / count), squared_norm(input) * gain / count};
    return count * plain_.dot_variance(typical, std::ssize(input));
  }

  /// Makes the result the attention's tensor, for every entry of the batch, with zeros for other tokens.
  Dense project(const Dense& inputs, const Indices& tokens, const LayerWeight& weight, TensorMember member,
                std::int64_t size) {
    const Dense rows = multiply_by_rows(inputs, weight.matrix, pool_);
    const std::int64_t heads = rows.columns / size;
    const double gain = weight.gain(0, inputs.columns);
    Dense all(layer_.seq_len, rows.columns);
    for (std::int64_t i = 0; i < rows.rows; ++i) {
      std::ranges::copy(rows.row(i), all.row(tokens[i]).begin());
      // Storing costs each element a share of itself. Summing costs a share of the terms, however they
      // cancel, and the head that this hurts most stands for all.
      const double terms = squared_norm(inputs.row(i)) * gain / static_cast<double>(heads);
      const Roundings& roundings = plain_.roundings();
      const double summing = plain_.dot_variance({0, terms}, inputs.columns) - roundings.stored * terms;
      for (std::int64_t head = 0; head < heads; ++head) {
        const double norm = squared_norm(rows.row(i).subspan(head * size, size));
        if (norm == 0) continue;
        const double of_itself =
            2 * roundings.stored + roundings.accumulated * static_cast<double>(inputs.columns) / 3;
        input_variance_ = std::max(input_variance_, of_itself + summing / std::max(norm, terms / 1e4));
      }
    }
    inner_.*member = {all.values.data(),
                      DType::float64,
                      {layer_.batch, heads, layer_.seq_len, size},
                      {0, size, rows.columns, 1}};
    return all;
  }

  /// The output, and then dq, dk and dv, for the sample's tokens.
  std::vector<HeadRows> attend(std::int64_t entry) const {
    const auto tokens = std::ssize(sample_.tokens);
    std::vector<HeadRows> results{{tokens, layer_.heads, layer_.value_dim}};
    RowSample rows;
    const auto add_heads = [&](std::vector<RowPosition>& list, std::int64_t heads) {
      for (std::int64_t head = 0; head < heads; ++head) {
        for (const std::int64_t token : sample_.tokens) list.push_back({entry, head, token});
      }
    };
    add_heads(rows.queries, layer_.heads);
    if (sample_.has_gradients) {
      add_heads(rows.keys, layer_.kv_heads);
      results.emplace_back(tokens, layer_.heads, layer_.head_dim);
      results.emplace_back(tokens, layer_.kv_heads, layer_.head_dim);
      results.emplace_back(tokens, layer_.kv_heads, layer_.value_dim);
    }
    Definition definition(attention_, inner_, device_, false);
    definition.set_input_variance(input_variance_);
    ExactRows(definition, std::move(rows), pool_).visit([&](std::size_t /*part*/, const Answer& answer) {
      constexpr std::array order{&Tensors::out, &Tensors::dq, &Tensors::dk, &Tensors::dv};
      HeadRows& result = results[std::ranges::find(order, answer.member) - order.begin()];
      const auto token =
          std::ranges::lower_bound(sample_.tokens, answer.position.row) - sample_.tokens.begin();
      std::ranges::copy(answer.values,
                        result.values.row(token).begin() + answer.position.head * std::ssize(answer.values));
      result.variances.row(token)[answer.position.head] = answer.variance;
    });
    return results;
  }

  void add_projected(const HeadRows& heads, const LayerWeight& weight, std::span<double> records) const {
    const Dense rows = multiply_by_rows(heads.values, weight.matrix, pool_);
    const std::int64_t size = heads.values.columns / heads.variances.columns;
    const double gain = weight.gain(0, heads.values.columns);
    for (std::int64_t token = 0; token < rows.rows; ++token) {
      const std::span<double> record = records.subspan(token * (1 + rows.columns), 1 + rows.columns);
      add_scaled(record.subspan(1), 1, rows.row(token));
      record[0] += product_variance(heads.values.row(token), gain, rows.row(token));
      for (std::int64_t head = 0; head < heads.variances.columns; ++head)
        record[0] += heads.variances.row(token)[head] * weight.gain(head * size, size);
    }
  }

  const Problem& layer_;
  const Tensors& host_;
  DeviceKind device_;
  const TokenSample& sample_;
  ThreadPool& pool_;
  Problem attention_;
  Definition plain_;
  std::vector<LayerWeight> forward_, backward_;  ///< Of q, k, v and the output; and the same, transposed.
  Tensors inner_;
  double input_variance_ = 0;
};

}  // namespace

TokenSample choose_tokens(const Problem& layer, CheckDepth depth, std::uint64_t seed) {
  if (depth == CheckDepth::finite_only) return {};
  const bool spot = depth == CheckDepth::spot;
  const auto batch = static_cast<double>(layer.batch);
  const auto length = static_cast<double>(layer.seq_len);
  // A multiply-add in a projection takes a third of the time of one in the attention.
  const double forward_cost =
      reference_cost(layer, visible_pairs(layer) / batch) + length * weight_count(layer) / 3;
  const double budget = depth == CheckDepth::all ? INFINITY : (spot ? layer_spot_budget : layer_budget);
  const double sequences = budget / forward_cost / (layer.has_backward() ? 3 : 1);

  Random random(seed);
  TokenSample sample{some_below(layer.batch, sequences, random)};
  sample.tokens = some_below(layer.seq_len, std::max(fewest_tokens, sequences * length), random);
  sample.has_gradients = layer.has_backward() && (spot || std::ssize(sample.tokens) == layer.seq_len);
  return sample;
}

void compute_layer(const Problem& layer, const Tensors& host, DeviceKind device, const TokenSample& sample,
                   std::span<double> out, std::span<double> dx, ThreadPool& pool) {
  if (sample.entries.empty()) return;
  ExactLayer exact(layer, host, device, sample, pool);
  const std::size_t each = out.size() / sample.entries.size();
  for (std::size_t i = 0; i < sample.entries.size(); ++i)
    exact.compute(sample.entries[i], out.subspan(i * each, each),
                  dx.empty() ? dx : dx.subspan(i * each, each));
}

void thin_layer_gradient(const Problem& layer, const Tensors& host, std::uint64_t seed) {
  const TokenSample sample = choose_tokens(layer, CheckDepth::spot, seed);
  const std::vector<double> zeros(static_cast<std::size_t>(layer.embed_dim.value()));
  for (std::int64_t token = 0; token < layer.seq_len; ++token) {
    if (std::ranges::binary_search(sample.tokens, token)) continue;
    store_elements(host.grad_out.data, host.grad_out.dtype,
                   row_offset(host.grad_out, 0, sample.entries[0], token), zeros);
  }
}

}  // namespace sdpa::reference
