#include "reference/definition.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/rotation.hpp"
#include "support/random.hpp"

namespace sdpa::reference {
namespace {

/// Fast vector exponentials are good to several units in the last place, not to a half.
constexpr double exponential_roundings = 256;

/// Over values spread evenly in the logarithm, rounding to p bits has a relative RMS error of 0.425 * 2^-p.
double rounding_variance(int bits) { return square(0.425 * std::ldexp(1.0, -bits)); }

Roundings roundings_of(DType dtype) {
  // Kernels flush float32 to zero below 2^-126. For float64 the floor only keeps the variance from
  // underflowing.
  if (dtype == DType::float64)
    return {rounding_variance(53), rounding_variance(53), 0x1p-1000, 0x1p-53, -690};
  const DTypeTraits& traits = traits_of(dtype);
  if (dtype == DType::float8_e4m3) {
    Roundings roundings = roundings_of(DType::bfloat16);
    roundings.narrow_weight = rounding_variance(traits.precision);
    // Kernels lift the weights by 2^4 to 2^8 first. Without that, a long row loses most of its small ones.
    roundings.narrow_step = traits.smallest_subnormal() / 16;
    return roundings;
  }
  return {rounding_variance(traits.precision), rounding_variance(24),
          std::max(square(traits.smallest_subnormal()) / 12, 0x1p-248), 0x1p-24, -76};
}

std::uint32_t murmur_finalise(std::uint32_t bits) {
  for (const auto& [shift, factor] : {std::pair{16, 0x85ebca6bU}, {13, 0xc2b2ae35U}, {16, 1U}}) {
    bits = (bits ^ (bits >> shift)) * factor;
  }
  return bits;
}

}  // namespace

Definition::Definition(const Problem& problem, const Tensors& host, DeviceKind device, bool reads_mask)
    : problem_(problem),
      host_(host),
      visibility_(problem),
      scale_(problem.effective_scale()),
      roundings_(roundings_of(problem.dtype)),
      truncation_(truncation_of(device, problem.dtype)) {
  for (std::int64_t entry = 0; reads_mask && entry < problem.batch; ++entry)
    revealed_.emplace_back(problem, entry);
  if (problem.top_k == 0 || !problem.has_backward()) return;
  const auto* const indices = static_cast<const std::int32_t*>(host.key_indices.data);
  sorted_indices_.assign(indices, indices + element_count(host.key_indices.shape));
  for (auto row = sorted_indices_.begin(); row != sorted_indices_.end(); row += problem.top_k)
    std::sort(row, row + problem.top_k);
}

void Definition::load(TensorMember member, const RowPosition& position, std::vector<double>& values) const {
  const TensorView& view = host_.*member;
  if (member == &Tensors::lse) {
    values.assign(1, load_element(view.data, view.dtype, lse_offset_of(host_, position)));
    return;
  }
  values.resize(static_cast<std::size_t>(view.shape[3]));
  load_elements(view.data, view.dtype, offset_of(host_, member, position), values);
  if (const double scale = scale_of(host_, member); scale != 1)
    for (double& value : values) value *= scale;
  if (member == &Tensors::q) rotate_row(values, problem_.key_rotation());
}

std::int64_t Definition::offset_of_indices(const RowPosition& query) const {
  return offset_of(host_, &Tensors::key_indices,
                   {query.entry, problem_.top_k_per_head ? query.head / group() : 0, query.row});
}

SeenKeys Definition::keys_seen_by(const RowPosition& query) const {
  const KeyRange run = keys_of(query);
  if (problem_.top_k == 0) return SeenKeys(run);
  const auto* const indices =
      static_cast<const std::int32_t*>(host_.key_indices.data) + offset_of_indices(query);
  std::vector<std::int64_t> keys;
  for (const std::int32_t index : std::span(indices, static_cast<std::size_t>(problem_.top_k))) {
    const KeyRange named = visibility_.named_by(index, run);
    for (std::int64_t key = named.first; key <= named.last; ++key) keys.push_back(key);
  }
  std::ranges::sort(keys);
  return SeenKeys(std::move(keys));
}

bool Definition::is_selected(const RowPosition& query, std::int64_t key) const {
  if (problem_.top_k == 0) return true;
  const auto row = sorted_indices_.begin() + offset_of_indices(query);
  return std::binary_search(row, row + problem_.top_k, key / problem_.top_k_block);
}

bool Definition::is_in_kept_block(const RowPosition& query, std::int64_t key) const {
  const std::int64_t block = problem_.block_sparsity->block;
  const std::int64_t offset = row_offset(host_.block_mask, 0, query.head, query.row / block) + key / block;
  return static_cast<const std::uint8_t*>(host_.block_mask.data)[offset] != 0;
}

double Definition::mask_bias(const RowPosition& query, std::int64_t key) const {
  const TensorView& mask = host_.mask;
  const Extents index{query.entry, query.head, query.row, key};
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < 4; ++axis)
    offset += mask.shape[axis] == 1 ? 0 : index[axis] * mask.strides[axis];
  const double entry = load_element(mask.data, mask.dtype, offset);
  if (mask.dtype != DType::boolean) return entry;
  return entry != 0 ? 0 : -INFINITY;
}

Score Definition::score(const RowPosition& query, std::int64_t key, std::span<const double> q,
                        std::span<const double> k) const {
  double bias = host_.mask ? mask_bias(query, key) : 0;
  if (bias == -INFINITY || (host_.block_mask && !is_in_kept_block(query, key))) return {};
  if (host_.alibi_slopes) {
    const double slope = load_element(host_.alibi_slopes.data, DType::float32, query.head);
    bias -= slope * static_cast<double>(std::abs(visibility_.centre_of(query.entry, query.row) - key));
  }

  // The errors are counted in roundings of the accumulator type and of the dtype.
  const Dot raw = product(q, k);
  Score score{.value = scale_ * raw.sum, .slope = scale_};
  const double squares = square(scale_) * raw.squares;
  const auto length = static_cast<double>(q.size());
  double accumulated = (length / 2 + 1) * squares + (length / 3 + 2) * square(score.value);
  // Turning q leaves each column an error of the whole row's size, even where the column is small.
  if (problem_.kv_rotation)
    accumulated += square(scale_) * squared_norm(q) * squared_norm(k) / length *
                   (static_cast<double>(problem_.key_rotation()) / 2 + 1);
  if (truncation_) accumulated += square(scale_) * truncation_variance(raw) / roundings_.accumulated;
  // An input's error is a share of its row's size, and not of each element's.
  if (input_variance_ > 0)
    accumulated += 2 * input_variance_ * square(scale_) * squared_norm(q) * squared_norm(k) / length /
                   roundings_.accumulated;
  double stored = squares + square(score.value);
  if (const auto cap = problem_.softcap) {
    const double squashed = std::tanh(score.value / *cap);
    const double gain = 1 - square(squashed);
    score.value = *cap * squashed;
    score.slope *= gain;
    accumulated = accumulated * square(gain) + 16 * square(*cap);
    stored = stored * square(gain) + 2 * square(score.value);
  }
  if (bias != 0) {
    score.value += bias;
    // Capped, so that the square of a mask's lowest float64 stays finite.
    const double size = std::min(square(score.value) + square(bias), 1e200);
    accumulated += size;
    stored += size / 2;
  }
  score.unavoidable_variance = roundings_.accumulated * accumulated;
  score.variance = score.unavoidable_variance + roundings_.stored * stored;
  return score;
}

double Definition::sink(std::int64_t head) const {
  return host_.sinks ? load_element(host_.sinks.data, DType::float32, head) : -INFINITY;
}

Weight Definition::weight(const Score& score, const Softmax& softmax) const {
  const double below = score.value - softmax.max;
  const double value = std::exp(below) / softmax.sum;
  // Where the scores' errors are not small, a key may get far more weight than its exact score gives it.
  double reach = value;
  if (score.unavoidable_variance > 1e-6 || softmax.max_deviation > 1e-3) {
    reach = std::exp(std::min(0.0, below - std::log(softmax.sum) +
                                       4 * (std::sqrt(score.unavoidable_variance) + softmax.max_deviation)));
  }
  if (reach == 0) return {};
  if (below < roundings_.flushed) return {value, square(reach)};
  const double exponential = exponential_roundings + 2 * square(below) + 2 * square(softmax.max);
  return {value, square(reach) * std::min(1.0, score.variance + roundings_.accumulated * exponential)};
}

double Definition::dropout_factor(const RowPosition& query, std::int64_t key) const {
  if (problem_.dropout == 0) return 1;
  if (reads_mask()) {
    const auto column = revealed_[query.entry].column_of(key);
    const bool dropped = column && load_element(host_.out.data, host_.out.dtype,
                                                offset_of(host_, &Tensors::out, query) + *column) == 0;
    return dropped ? 0 : 1 / (1 - problem_.dropout);
  }
  const auto row =
      static_cast<std::uint64_t>((query.entry * problem_.heads + query.head) * problem_.seq_len + query.row);
  const std::uint64_t bits = Random(problem_.dropout_seed + row * 0x9e3779b97f4a7c15ULL).next();
  const std::uint32_t first =
      murmur_finalise(static_cast<std::uint32_t>(bits + static_cast<std::uint64_t>(key)));
  const std::uint32_t draw = murmur_finalise(first ^ static_cast<std::uint32_t>(bits >> 32));
  return draw < std::floor(problem_.dropout * 0x1p32) ? 0 : 1 / (1 - problem_.dropout);
}

double Definition::least_visible_weight() const {
  return std::max({16 * std::sqrt(roundings_.underflow) / std::min(scale_of_v(), 1.0),
                   std::exp(roundings_.flushed), 4 * roundings_.narrow_step});
}

Dot Definition::product(std::span<const double> left, std::span<const double> right) const {
  Dot result = dot(left, right);
  if (truncation_) result.loss = truncation_->loss(left, right, result);
  return result;
}

double Definition::truncation_variance(const Dot& dot) const {
  return truncation_ ? square(dot.loss) + square(truncation_->term_error()) * dot.squares : 0;
}

double Definition::dot_variance(const Dot& dot, std::int64_t length) const {
  const auto terms = static_cast<double>(length);
  return roundings_.accumulated * (terms / 2 * dot.squares + terms / 3 * square(dot.sum)) +
         roundings_.stored * (dot.squares + square(dot.sum)) + roundings_.underflow +
         2 * input_variance_ * dot.squares + truncation_variance(dot);
}

ScoreGradient Definition::bias_gradient(const Weight& weight, const Softmax& softmax, double kept,
                                        const Dot& upstream) const {
  const double excess = kept * upstream.sum - softmax.delta;
  const double excess_variance =
      square(kept) * dot_variance(upstream, problem_.value_dim) + softmax.delta_variance;
  const double weight_variance = weight.variance +
                                 square(weight.value) * (softmax.sum_variance + 3 * roundings_.stored) +
                                 roundings_.underflow;
  return {weight.value * excess,
          weight_variance * square(excess) + (square(weight.value) + weight.variance) * excess_variance};
}

ScoreGradient Definition::score_gradient(const Score& score, const Weight& weight, const Softmax& softmax,
                                         double kept, const Dot& upstream) const {
  const ScoreGradient inner = bias_gradient(weight, softmax, kept, upstream);
  double variance = square(score.slope) * inner.variance;
  if (const auto cap = problem_.softcap) {
    // The slope has 1 - tanh^2 in it, which cancels.
    const double slope_variance = 4 * (roundings_.stored + score.variance / square(*cap));
    variance += square(scale_ * inner.value) * std::min(1.0, slope_variance);
  }
  return {score.slope * inner.value, variance + roundings_.underflow * (1 + square(scale_))};
}

double Definition::sum_variance(double terms, double squared_terms, std::span<const double> result) const {
  const double size = squared_norm(result);
  return roundings_.accumulated * (terms / 2 * squared_terms + (terms + 4) * size) +
         2 * roundings_.stored * size + roundings_.underflow * static_cast<double>(result.size()) +
         input_variance_ * squared_terms + truncation_variance({.squares = squared_terms});
}

void Definition::turn_back(ExactRow& out) const {
  const std::int64_t size = problem_.value_rotation();
  if (size == 1) return;
  rotate_row(out.values, size);
  out.variance += sum_variance(static_cast<double>(size), 0, out.values);
}

}  // namespace sdpa::reference
