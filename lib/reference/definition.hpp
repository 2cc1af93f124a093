// Attention for one query and one key, straight from its definition, in float64.
//
// Beside each value goes the variance of the error that plain arithmetic of the problem's dtype makes in it:
// every stored intermediate rounded to the dtype, and every sum taken in order in the accumulator type. The
// roundings are propagated and not simulated, because one simulated run can be exact by luck on a row where
// the next is not. On a GPU, the square of what tensor cores lose by truncation is added to the variance.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "core/addressing.hpp"
#include "core/visibility.hpp"
#include "reference/revealed_mask.hpp"
#include "reference/seen_keys.hpp"
#include "reference/truncation.hpp"

namespace sdpa::reference {

/// Variances of one rounding.
struct Roundings {
  double stored;       ///< Relative, in the dtype.
  double accumulated;  ///< Relative, in float32, or float64 for float64.
  double underflow;    ///< Absolute, at the bottom of the dtype's range.
  double absorbed;     ///< Not a variance: the share of a sum below which a term is lost whole.
  double flushed;      ///< Not a variance: below this argument, a fast exponential may give zero.
  /// Where the weights are rounded to FP8: the relative variance, and the smallest step as a share of a row's
  /// largest weight. Otherwise zero.
  double narrow_weight = 0;
  double narrow_step = 0;
};

struct Score {
  double value = -INFINITY;  ///< Minus infinity for a hidden key.
  double variance = 0;
  double unavoidable_variance = 0;  ///< The part that even a fused kernel has.
  double slope = 0;                 ///< Of the value, with respect to q.k.

  bool visible() const { return value != -INFINITY; }
};

/// What a query's row of weights shares.
struct Softmax {
  double max = -INFINITY;
  double sum = 0;
  double max_deviation = 0;  ///< The unavoidable error of the largest score.
  double sum_variance = 0;   ///< Relative.
  double delta = 0;          ///< grad_out . out
  double delta_variance = 0;
  double delta_bias = 0;  ///< Of grad_out . v - delta, from truncation. It does not average out over queries.
  /// The largest score before key 16, before key 32, and so on.
  std::array<double, 16> earlier_max{};

  /// Whether a running maximum may ever be this key's score.
  bool may_lead(std::int64_t key, double score) const {
    const int doublings = std::bit_width(static_cast<std::uint64_t>(key / 16));
    return doublings == 0 || score >= earlier_max[std::min<std::size_t>(doublings, earlier_max.size()) - 1];
  }
};

struct Weight {
  double value = 0;
  double variance = 0;  ///< From the score and the exponential.
};

struct ScoreGradient {
  double value = 0;
  double variance = 0;
};

/// One row of a result, and the variance, summed over it, of plain arithmetic's error.
struct ExactRow {
  std::vector<double> values;
  double variance = 0;
};

class Definition {
 public:
  /// With `reads_mask`, V is that of revealed_mask.hpp, and the dropout mask is what the output shows.
  Definition(const Problem& problem, const Tensors& host, DeviceKind device, bool reads_mask);

  /// For inputs that are results themselves, as in a layer: the relative variance of each element's error.
  void set_input_variance(double variance) { input_variance_ = variance; }

  const Problem& problem() const { return problem_; }
  const Roundings& roundings() const { return roundings_; }
  const std::optional<Truncation>& truncation() const { return truncation_; }
  bool reads_mask() const { return !revealed_.empty(); }
  /// Only if it reads the mask.
  const RevealedKeys& revealed(std::int64_t entry) const { return revealed_[entry]; }
  std::int64_t group() const { return problem_.heads / problem_.kv_heads; }
  double scale_of_v() const { return scale_of(host_, &Tensors::v); }
  /// Dequantised. Under kv_rotation q is turned, as K and V are already.
  void load(TensorMember member, const RowPosition& position, std::vector<double>& values) const;

  /// The run within which top_k picks.
  KeyRange keys_of(const RowPosition& query) const { return visibility_.keys_of(query.entry, query.row); }
  SeenKeys keys_seen_by(const RowPosition& query) const;
  /// Whether top_k leaves the query a key of its run. Only in a backward pass.
  bool is_selected(const RowPosition& query, std::int64_t key) const;
  /// For a key that the query sees.
  Score score(const RowPosition& query, std::int64_t key, std::span<const double> q,
              std::span<const double> k) const;
  /// Minus infinity without sinks.
  double sink(std::int64_t head) const;
  Weight weight(const Score& score, const Softmax& softmax) const;
  /// Zero for a dropped weight, else 1 / (1 - dropout).
  double dropout_factor(const RowPosition& query, std::int64_t key) const;
  /// Below this, a zero in an output that shows the mask need not mean that the weight was dropped.
  double least_visible_weight() const;

  /// One entry of a matrix product.
  Dot product(std::span<const double> left, std::span<const double> right) const;
  /// The variance of a dot product of that length, as stored in the dtype.
  double dot_variance(const Dot& dot, std::int64_t length) const;
  /// With respect to what is added to a score. `upstream` is grad_out . v, before dropout.
  ScoreGradient bias_gradient(const Weight& weight, const Softmax& softmax, double kept,
                              const Dot& upstream) const;
  /// With respect to q.k.
  ScoreGradient score_gradient(const Score& score, const Weight& weight, const Softmax& softmax, double kept,
                               const Dot& upstream) const;
  /// The variance, summed over a row, from adding up `terms` vectors and storing the result.
  double sum_variance(double terms, double squared_terms, std::span<const double> result) const;
  /// Under kv_rotation, from a sum of V's rows to a row of the output.
  void turn_back(ExactRow& out) const;

 private:
  std::int64_t offset_of_indices(const RowPosition& query) const;
  bool is_in_kept_block(const RowPosition& query, std::int64_t key) const;
  double mask_bias(const RowPosition& query, std::int64_t key) const;
  double truncation_variance(const Dot& dot) const;

  const Problem& problem_;
  const Tensors& host_;
  Visibility visibility_;
  double scale_;
  Roundings roundings_;
  double input_variance_ = 0;
  std::optional<Truncation> truncation_;
  std::vector<RevealedKeys> revealed_;
  std::vector<std::int32_t> sorted_indices_;  ///< For a backward pass: key_indices with each row in order.
};

}  // namespace sdpa::reference
