// From products to scores and weights: the options of a call, applied to a row or to a tile.
#pragma once

#include <cmath>
#include <numbers>

#include "kernels/cpu/blocks.hpp"

namespace sdpa::kernels::cpu {

inline bool is_additive(MaskType type) { return type != MaskType::none && type != MaskType::boolean; }

/// Where nothing is added to the scores they stay unscaled, and the scale goes into the exponent for free.
template <class T>
ScoreRule<T> score_rule(const Shape& shape) {
  const bool adds = shape.softcap != 0 || shape.alibi || shape.sinks || is_additive(shape.mask);
  if (!adds && shape.scale > 1e-20 && shape.scale < 1e20)
    return {1, 0, static_cast<T>(shape.scale * std::numbers::log2e)};
  return {static_cast<T>(shape.scale), static_cast<T>(shape.softcap), std::numbers::log2e_v<T>};
}

template <class T>
T keep_factor(const Shape& shape) {
  return static_cast<T>(1 / (1 - shape.dropout));
}

/// What a normalised sum of values, as they are loaded, is multiplied by.
template <class T>
T value_factor(const ForwardParams& params) {
  return static_cast<T>(keep_factor<double>(params.shape) * unit_of(params.v));
}

/// The scales of Q and K cost nothing once they are part of the call's.
inline ForwardParams with_units_in_scale(ForwardParams params) {
  params.shape.scale *= unit_of(params.q) * unit_of(params.k);
  return params;
}

template <class T>
GradientRule<T> gradient_rule(const Shape& shape) {
  return {score_rule<T>(shape).exponent_factor, keep_factor<T>(shape)};
}

template <class T>
inline constexpr Softmax<T> no_keys{-std::numeric_limits<T>::infinity(), 0};

/// What weights relative to one maximum are multiplied by to be relative to a greater one.
template <class T>
T correction(T from, T to, T exponent_factor) {
  return from == to ? 1 : std::exp2((from - to) * exponent_factor);
}

template <class T>
struct Merged {
  Softmax<T> softmax;
  T left_factor, right_factor;
};

/// The softmax over the keys of both, and the factors for what each has weighted.
template <class T>
Merged<T> merge(Softmax<T> left, Softmax<T> right, T exponent_factor) {
  const T maximum = std::max(left.maximum, right.maximum);
  const T left_factor = correction(left.maximum, maximum, exponent_factor);
  const T right_factor = correction(right.maximum, maximum, exponent_factor);
  return {{maximum, left.sum * left_factor + right.sum * right_factor}, left_factor, right_factor};
}

/// Zero for a row that saw no key.
template <class T>
T inverse(T sum) {
  return sum == 0 ? 0 : 1 / sum;
}

template <class T>
void write_lse(const ForwardParams& params, const QueryBlock& block, Index row, Softmax<T> softmax,
               T exponent_factor) {
  const Index offset =
      query_offset(params.shape, params.lse, block.group().sequence, block[row].head, block[row].query);
  static_cast<float*>(params.lse.data)[offset] =
      static_cast<float>(softmax.maximum * (exponent_factor * std::numbers::ln2) + std::log(softmax.sum));
}

/// A boolean mask has no element of its own.
constexpr Element mask_element(MaskType type) {
  if (type == MaskType::boolean) return Element::int8;
  if (type == MaskType::float64) return Element::float64;
  if (type == MaskType::float32) return Element::float32;
  return type == MaskType::float16 ? Element::float16 : Element::bfloat16;
}
constexpr Index mask_bytes(MaskType type) { return bytes_of(mask_element(type), 1); }

/// Not const only so that it can stand in a RowList.
void* mask_entry(const ForwardParams& params, const QueryBlock& block, Index row, Index key);

/// What the mask adds to a row's scores, read one entry at a time: for any stride, and under top_k.
template <class T>
void gather_mask(const ForwardParams& params, const QueryBlock& block, Index row, Range keys, T* to);

/// Works on one row of a block at a time, with `keys` across the lanes.
template <class T>
class RowScorer {
 public:
  RowScorer(Arena& arena, const Shape& shape, Index capacity);

  /// Products to scores, up to a whole vector. Hidden keys and the padding get minus infinity.
  void score(const ForwardParams& params, const QueryBlock& block, Index row, Range keys, T* products) const;
  void drop(const Shape& shape, const QueryBlock& block, Index row, Range keys, T* weights) const;
  /// The softcap's for the row last scored, or null.
  const T* derivatives() const { return derivatives_; }
  T exponent_factor() const { return rule_.exponent_factor; }

 private:
  /// Entries to add, padded to whole vectors: the caller's own where they will do.
  const T* load_mask(const ForwardParams& params, const QueryBlock& block, Index row, Range keys) const;
  /// Under top_k: what the mask and ALiBi add to each of the selected keys.
  const T* gather_biases(const ForwardParams& params, const QueryBlock& block, Index row, Range keys) const;

  const RowLoops<T>& loops_;
  ScoreRule<T> rule_;
  T* mask_;
  T* derivatives_;
};

/// Up to widest_panel rows of a block, across the lanes of a tile.
struct Columns {
  const ForwardParams& params;
  const QueryBlock& block;
  Index first = 0;
  Index count = 0;

  /// Products to scores, before any mask. `derivatives` may be null.
  void score(const Tile& tile, Index first_key, const ScoreRule<float>& rule, float* derivatives) const;
  /// Gives minus infinity to the keys outside each row's range.
  void hide(const Tile& tile, Index first_key) const;
  void drop(const Tile& tile, Index first_key) const;
};

}  // namespace sdpa::kernels::cpu
