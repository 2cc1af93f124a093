// The softmax of a stored score matrix, and its gradient, in place. One block takes one row.
#pragma once

#include "kernels/common/dropout.hpp"
#include "kernels/common/visibility.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/log_sum.cuh"
#include "kernels/cuda/named_keys.hpp"

namespace sdpa::kernels::cuda {

inline constexpr int max_softmax_warps = 16;

/// The matrices are (batch, heads, longest seq_len, longest kv_len).
template <class Real>
struct SoftmaxArguments {
  ForwardParams params;
  Real* scores;       ///< Q K^T on entry; the weights, after dropout, on exit.
  Real* gradients;    ///< Backward only: dO V^T on entry; the gradient of Q K^T on exit.
  Real* derivatives;  ///< Backward under a softcap only: scratch space.
  NamedKeys named_keys{};
};

/// Gives every thread of the block the same result.
template <class Real, class Combine>
SDPA_DEVICE Real reduce_block(Real value, Combine combine) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  if (blockDim.x == warp_size) return value;
  __shared__ Real partials[max_softmax_warps];
  if (lane_index() == 0) partials[warp_index()] = value;
  __syncthreads();
  value = partials[0];
#pragma unroll 1
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) value = combine(value, partials[warp]);
  __syncthreads();
  return value;
}

template <class Real>
SDPA_DEVICE Real sum_block(Real value) {
  return reduce_block(value, [](Real left, Real right) { return left + right; });
}

/// Each thread has the same keys in every pass over the row, so it reads back only what it wrote itself.
template <class Real>
class ScoreRow {
 public:
  SDPA_DEVICE ScoreRow(const ForwardParams& params, const NamedKeys& named_keys, Origin origin)
      : params_(params),
        named_keys_(named_keys),
        shape_(params.shape),
        sequence_(sequence_at(params, origin.entry())),
        head_(origin.head()),
        query_(static_cast<int>(blockIdx.x)),
        visible_(query_ < sequence_.seq_len ? visible_keys(shape_, sequence_, query_) : Range{}),
        kept_blocks_(shape_.sparse_block != 0 ? kept_blocks_of(params, head_, query_) : nullptr),
        named_row_(
            named_keys.row_of(sequence_, head_ / static_cast<int>(shape_.heads / shape_.kv_heads), query_)),
        dropout_(dropout_row(shape_, sequence_.index, head_, query_)),
        threshold_(dropout_threshold(shape_.dropout)),
        keep_scale_(1 / static_cast<Real>(1 - shape_.dropout)),
        scale_(static_cast<Real>(shape_.scale)),
        softcap_(static_cast<Real>(shape_.softcap)) {}

  SDPA_DEVICE Real* in(Real* matrix) const {
    return matrix + ((sequence_.index * shape_.heads + head_) * shape_.seq_len + query_) * shape_.kv_len;
  }

  template <class Visit>
  SDPA_DEVICE void for_each_visible(Visit visit) const {
    const int end = static_cast<int>(visible_.end);
#pragma unroll 2
    for (int key = static_cast<int>(visible_.begin) + thread_index(); key < end; key += blockDim.x)
      visit(key);
  }

  SDPA_DEVICE void clear_hidden(Real* row) const {
#pragma unroll 1
    for (int key = thread_index(); key < shape_.kv_len; key += blockDim.x) {
      if (key < visible_.begin || key >= visible_.end) row[key] = 0;
    }
  }

  /// Sets `derivative` to that of the score by the product.
  SDPA_DEVICE Real score(Real product, int key, Real& derivative) const {
    Real score = product * scale_;
    derivative = scale_;
    if (kept_blocks_ != nullptr && kept_blocks_[key / static_cast<int>(shape_.sparse_block)] == 0)
      return -INFINITY;
    if (shape_.top_k > 0 && !named_keys_.holds(named_row_, key)) return -INFINITY;
    if (softcap_ != 0) {
      const Real ratio = tanh(score / softcap_);
      score = ratio * softcap_;
      derivative *= 1 - ratio * ratio;
    }
    if (shape_.alibi) {
      const auto distance = static_cast<Real>(query_ + static_cast<int>(sequence_.centre_shift) - key);
      score -= params_.alibi_slopes[head_] * fabs(distance);
    }
    with_mask(params_, [&](const auto* entries) {
      score = masked(score, entries[mask_offset(params_.mask, sequence_.index, head_, query_, key)]);
    });
    return score;
  }

  /// Replaces scores by their exponentials, and returns the factor that makes weights of those.
  SDPA_DEVICE Real exponentiate(Real* scores, Real thread_maximum, bool stores_log_sum) const {
    Real maximum = reduce_block(thread_maximum, [](Real left, Real right) { return fmax(left, right); });
    if (maximum == -INFINITY) maximum = 0;
    Real sum = 0;
    for_each_visible([&](int key) {
      scores[key] = exp(scores[key] - maximum);
      sum += scores[key];
    });
    sum = sum_block(sum);
    if (stores_log_sum && thread_index() == 0 && query_ < sequence_.seq_len)
      store_log_sum(params_, sequence_, head_, query_, maximum, sum);
    if (sum == 0) return 0;
    return 1 / (shape_.sinks ? sum + exp(params_.sinks[head_] - maximum) : sum);
  }

  SDPA_DEVICE Real dropout_factor(int key) const {
    return threshold_ == 0 || dropout_keeps(dropout_, key, threshold_) ? keep_scale_ : 0;
  }

 private:
  const ForwardParams& params_;
  const NamedKeys& named_keys_;
  const Shape& shape_;
  Sequence sequence_;
  int head_;
  int query_;
  Range visible_;
  const std::uint8_t* kept_blocks_;
  const std::uint32_t* named_row_;
  DropoutRow dropout_;
  std::uint32_t threshold_;
  Real keep_scale_;
  Real scale_;
  Real softcap_;
};

template <class Real>
__global__ void __launch_bounds__(max_softmax_warps* warp_size)
    math_softmax(const SoftmaxArguments<Real> arguments, Origin origin) {
  const ScoreRow<Real> row(arguments.params, arguments.named_keys, origin);
  Real* scores = row.in(arguments.scores);
  row.clear_hidden(scores);
  Real maximum = -INFINITY;
  row.for_each_visible([&](int key) {
    Real unused;
    scores[key] = row.score(scores[key], key, unused);
    maximum = fmax(maximum, scores[key]);
  });
  const Real factor = row.exponentiate(scores, maximum, arguments.params.shape.return_lse);
  row.for_each_visible([&](int key) { scores[key] *= factor * row.dropout_factor(key); });
}

template <class Real>
__global__ void __launch_bounds__(max_softmax_warps* warp_size)
    math_backward_softmax(const SoftmaxArguments<Real> arguments, Origin origin) {
  const ScoreRow<Real> row(arguments.params, arguments.named_keys, origin);
  const bool capped = arguments.derivatives != nullptr;
  Real* scores = row.in(arguments.scores);
  Real* gradients = row.in(arguments.gradients);
  Real* derivatives = capped ? row.in(arguments.derivatives) : nullptr;
  row.clear_hidden(scores);
  row.clear_hidden(gradients);
  Real maximum = -INFINITY;
  Real derivative = 0;
  row.for_each_visible([&](int key) {
    scores[key] = row.score(scores[key], key, derivative);
    if (capped) derivatives[key] = derivative;
    maximum = fmax(maximum, scores[key]);
  });
  const Real factor = row.exponentiate(scores, maximum, false);

  Real delta = 0;
  row.for_each_visible([&](int key) {
    scores[key] *= factor;
    gradients[key] *= row.dropout_factor(key);
    delta += scores[key] * gradients[key];
  });
  delta = sum_block(delta);
  row.for_each_visible([&](int key) {
    gradients[key] = scores[key] * (gradients[key] - delta) * (capped ? derivatives[key] : derivative);
    scores[key] *= row.dropout_factor(key);
  });
}

}  // namespace sdpa::kernels::cuda
