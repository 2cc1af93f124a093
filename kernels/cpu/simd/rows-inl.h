// The softmax and its gradient for one query, with the keys across the lanes.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

template <class T>
void scale(T* values, T factor, Index count) {
  for (Index at = 0; at < count; at += lanes<T>)
    store(hn::Mul(load(values + at), splat(factor)), values + at);
}

template <class T>
void blend(T* to, T to_factor, const T* from, T from_factor, Index count) {
  for (Index at = 0; at < count; at += lanes<T>)
    store(hn::MulAdd(load(to + at), splat(to_factor), hn::Mul(load(from + at), splat(from_factor))), to + at);
}

template <class T>
void score_row(T* scores, Index count, const ScoreRule<T>& given_rule, const RowBias<T>& given_bias,
               T* derivatives) {
  // Copies, which the stores below cannot alias.
  const ScoreRule<T> rule = given_rule;
  const RowBias<T> bias = given_bias;
  const Vector<T> hidden = splat(minus_infinity<T>);
  if (rule.scale != 1 || rule.softcap != 0 || bias.slope != 0 || bias.mask != nullptr) {
    for (Index at = 0; at < count; at += lanes<T>) {
      Vector<T> score = scaled<T>(load(scores + at), rule, derivatives, at);
      if (bias.slope != 0) {
        const Vector<T> distance = hn::Add(hn::Iota(Tag<T>(), 0), splat(static_cast<T>(at) - bias.centre));
        score = hn::NegMulAdd(splat(bias.slope), hn::Abs(distance), score);
      }
      if (bias.mask != nullptr) {
        const Vector<T> mask = load(bias.mask + at);
        score = hn::IfThenElse(hn::Eq(mask, hidden), hidden, hn::Add(score, mask));
      }
      store(score, scores + at);
    }
  }
  for (Index at = 0; at < bias.visible.begin; at += lanes<T>) {
    const auto before = hn::FirstN(Tag<T>(), std::min(bias.visible.begin - at, lanes<T>));
    store(hn::IfThenElse(before, hidden, load(scores + at)), scores + at);
  }
  for (Index at = bias.visible.end / lanes<T> * lanes<T>; at < count; at += lanes<T>) {
    const auto within = hn::FirstN(Tag<T>(), std::max<Index>(bias.visible.end - at, 0));
    store(hn::IfThenElse(within, load(scores + at), hidden), scores + at);
  }
}

template <class T>
Softmax<T> exponentiate_row(T* scores, Index count, T exponent_factor, T least_maximum) {
  // Two chains, since a maximum takes longer than a load.
  Vector<T> even = splat(least_maximum);
  Vector<T> odd = load(scores + count - lanes<T>);
  for (Index at = 0; at + lanes<T> < count; at += 2 * lanes<T>) {
    even = hn::Max(even, load(scores + at));
    odd = hn::Max(odd, load(scores + at + lanes<T>));
  }
  const Vector<T> maximum = hn::MaxOfLanes(Tag<T>(), hn::Max(even, odd));
  const Vector<T> origin = subtractable<T>(maximum);
  // Summed in stretches, so that the rounding error of a long row stays small.
  constexpr Index stretch = 64 * lanes<T>;
  Vector<T> total = splat(T{0});
  for (Index first = 0; first < count; first += stretch) {
    Vector<T> sum = splat(T{0});
    for (Index at = first, end = std::min(count, first + stretch); at < end; at += lanes<T>) {
      const Vector<T> weights = weight<T>(load(scores + at), origin, splat(exponent_factor));
      store(weights, scores + at);
      sum = hn::Add(sum, weights);
    }
    total = hn::Add(total, sum);
  }
  return {hn::GetLane(maximum), hn::ReduceSum(Tag<T>(), total)};
}

template <class T>
void drop_row(T* weights, Index count, DropoutRow row, Index first_key, std::uint32_t threshold) {
  if constexpr (std::is_same_v<T, float>) {
    const Words first = hn::Add(hn::Iota(Tag<std::uint32_t>(), 0), splat(row.low));
    for (Index at = 0; at < count; at += lanes<T>) {
      const Words counter = hn::Add(first, splat(static_cast<std::uint32_t>(first_key + at)));
      store(after_dropout(load(weights + at), counter, splat(row.high), threshold), weights + at);
    }
  } else {
    for (Index at = 0; at < count; ++at) {
      if (!dropout_keeps(row, static_cast<std::uint32_t>(first_key + at), threshold)) weights[at] = 0;
    }
  }
}

template <class T>
void differentiate_weights(const T* weights, T* gradients, const T* derivatives, Index count, T keep_factor) {
  Vector<T> sum = splat(T{0});
  for (Index at = 0; at < count; at += lanes<T>)
    sum = hn::MulAdd(load(weights + at), load(gradients + at), sum);
  const Vector<T> delta = hn::SumOfLanes(Tag<T>(), sum);
  for (Index at = 0; at < count; at += lanes<T>) {
    Vector<T> gradient = hn::Mul(load(weights + at), hn::Sub(load(gradients + at), delta));
    if (derivatives != nullptr) gradient = hn::Mul(gradient, load(derivatives + at));
    store(hn::Mul(gradient, splat(keep_factor)), gradients + at);
  }
}

template <class T>
void differentiate_row(T* scores, T* gradients, const T* derivatives, Index count,
                       const GradientRule<T>& given_rule, const RowTotals<T>& totals) {
  const GradientRule<T> rule = given_rule;
  const Vector<T> maximum = subtractable<T>(splat(totals.maximum));
  const Vector<T> inverse_sum = splat(totals.inverse_sum);
  const Vector<T> delta = splat(totals.delta);
  for (Index at = 0; at < count; at += lanes<T>)
    differentiate<T>(scores, gradients, derivatives, at, rule, maximum, inverse_sum, delta);
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
