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

/// A hidden key stays hidden even if its score is not finite.
template <class T>
HWY_INLINE Vector<T> masked(Vector<T> score, Vector<T> entry) {
  return hn::IfThenElse(hn::Eq(entry, splat(minus_infinity<T>)), entry, hn::Add(score, entry));
}

template <class T>
void score_row(T* scores, Index count, const ScoreRule<T>& given_rule, const RowBias<T>& given_bias,
               T* derivatives) {
  // Copies, which the stores below cannot alias.
  const ScoreRule<T> rule = given_rule;
  const RowBias<T> bias = given_bias;
  const Vector<T> hidden = splat(minus_infinity<T>);
  if (bias.mask != nullptr && rule.softcap == 0 && bias.slope == 0) {
    for (Index at = 0; at < count; at += lanes<T>)
      store(masked<T>(hn::Mul(load(scores + at), splat(rule.scale)), load(bias.mask + at)), scores + at);
  } else if (rule.scale != 1 || rule.softcap != 0 || bias.slope != 0) {
    for (Index at = 0; at < count; at += lanes<T>) {
      Vector<T> score = scaled<T>(load(scores + at), rule, derivatives, at);
      if (bias.slope != 0) {
        const Vector<T> distance = hn::Add(hn::Iota(Tag<T>(), 0), splat(static_cast<T>(at) - bias.centre));
        score = hn::NegMulAdd(splat(bias.slope), hn::Abs(distance), score);
      }
      if (bias.mask != nullptr) score = masked<T>(score, load(bias.mask + at));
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
  const Index vectors = count / lanes<T>;
  const Vector<T> maximum =
      hn::MaxOfLanes(Tag<T>(), greatest(scores, vectors, lanes<T>, splat(least_maximum)));
  // Summed in stretches, so that the rounding error of a long row stays small.
  constexpr Index stretch = 64;
  Vector<T> total = splat(T{0});
  for (Index first = 0; first < vectors; first += stretch) {
    total = hn::Add(total, exponentiate(scores + first * lanes<T>, std::min(stretch, vectors - first),
                                        lanes<T>, subtractable<T>(maximum), splat(exponent_factor)));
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
                       const GradientRule<T>& rule, const RowTotals<T>& totals) {
  differentiate(scores, gradients, derivatives, count / lanes<T>, lanes<T>, rule, splat(totals.maximum),
                splat(totals.inverse_sum), splat(totals.delta));
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
