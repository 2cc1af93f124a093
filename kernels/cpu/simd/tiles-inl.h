// The online softmax and its gradient with the queries across the lanes, so that nothing is reduced across a
// vector. Each loop works on a copy of its arguments, which its stores cannot alias.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

inline void score_tile(const Tile& given, const ScoreRule<float>& given_rule, const float* slopes,
                       const float* centres, float* derivatives) {
  const Tile tile = given;
  const ScoreRule<float> rule = given_rule;
  for (Index key = 0; key < tile.keys; ++key) {
    for (Index column = 0; column < tile.columns; column += lanes<float>) {
      const Index at = key * tile.scores.stride + column;
      Floats score = scaled<float>(load(tile.scores.data + at), rule, derivatives, at);
      if (slopes != nullptr) {
        const Floats distance = hn::AbsDiff(load(centres + column), splat(static_cast<float>(key)));
        score = hn::NegMulAdd(load(slopes + column), distance, score);
      }
      store(score, tile.scores.data + at);
    }
  }
}

inline void hide_tile(const Tile& given, Range keys, const std::int32_t* begins, const std::int32_t* ends) {
  const Tile tile = given;
  for (Index column = 0; column < tile.columns; column += lanes<float>) {
    const auto begin = load(begins + column);
    const auto end = load(ends + column);
    for (Index key = keys.begin; key < keys.end; ++key) {
      const auto position = splat(static_cast<std::int32_t>(key));
      const auto visible =
          hn::RebindMask(Tag<float>(), hn::AndNot(hn::Lt(position, begin), hn::Lt(position, end)));
      float* scores = tile.scores.row(key) + column;
      store(hn::IfThenElse(visible, load(scores), splat(minus_infinity<float>)), scores);
    }
  }
}

/// As exponentiate, but leaves half as many vectors, of pairs.
HWY_INLINE Floats exponentiate_to_pairs(float* scores, Index count, Index stride, Floats maximum,
                                        Floats factor) {
  Floats sum = splat(0.0F);
  float* to = scores;
  const auto take = [&]<int many>(Floats(&weights)[many]) HWY_ATTR {
    to_weights<float, Pairs>(weights, maximum, factor);
    SDPA_UNROLLED
    for (int at = 0; at < many; at += 2, to += stride) {
      store(rounded_pair(weights[at], weights[at + 1]), to);
      sum = hn::Add(sum, hn::Add(weights[at], weights[at + 1]));
    }
  };
  for (; count >= abreast; count -= abreast, scores += abreast * stride) {
    Floats several[abreast];
    SDPA_UNROLLED
    for (int at = 0; at < abreast; ++at) several[at] = load(scores + at * stride);
    take(several);
  }
  for (Index key = 0; key < count; key += 2) {
    Floats two[2] = {load(scores + key * stride),
                     key + 1 < count ? load(scores + (key + 1) * stride) : splat(minus_infinity<float>)};
    take(two);
  }
  return sum;
}

/// The weights are stored in `Format`, and are as precise as `Precision` needs.
template <class Format, class Precision = Format>
void exponentiate_tile(const Tile& given, float exponent_factor, float* maxima, float* sums,
                       float* corrections) {
  const Tile tile = given;
  const Floats factor = splat(exponent_factor);
  for (Index column = 0; column < tile.columns; column += lanes<float>) {
    float* scores = tile.scores.data + column;
    const Floats previous = load(maxima + column);
    const Floats maximum = greatest(scores, tile.keys, tile.scores.stride, previous);
    const Floats origin = subtractable<float>(maximum);
    Floats correction[1] = {previous};
    to_weights<float>(correction, origin, factor);
    const Floats sum = Format::per_word == 1
                           ? exponentiate<Precision>(scores, tile.keys, tile.scores.stride, origin, factor)
                           : exponentiate_to_pairs(scores, tile.keys, tile.scores.stride, origin, factor);
    store(maximum, maxima + column);
    store(hn::MulAdd(load(sums + column), correction[0], sum), sums + column);
    store(correction[0], corrections + column);
  }
}

inline void drop_tile(const Tile& given, const std::uint32_t* lows, const std::uint32_t* highs,
                      Index first_key, std::uint32_t threshold) {
  const Tile tile = given;
  for (Index key = 0; key < tile.keys; ++key) {
    const Words position = splat(static_cast<std::uint32_t>(first_key + key));
    for (Index column = 0; column < tile.columns; column += lanes<float>) {
      float* weights = tile.scores.row(key) + column;
      const Words counter = hn::Add(position, load(lows + column));
      store(after_dropout(load(weights), counter, load(highs + column), threshold), weights);
    }
  }
}

inline void differentiate_tile(const Tile& tile, float* gradients, const float* derivatives,
                               const GradientRule<float>& rule, const float* maxima,
                               const float* inverse_sums, const float* deltas) {
  for (Index column = 0; column < tile.columns; column += lanes<float>) {
    differentiate(tile.scores.data + column, gradients + column,
                  derivatives != nullptr ? derivatives + column : nullptr, tile.keys, tile.scores.stride,
                  rule, load(maxima + column), load(inverse_sums + column), load(deltas + column));
  }
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
