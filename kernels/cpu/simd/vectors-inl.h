// The vocabulary of the loops: vectors, element conversion, the exponential and the dropout hash.
// loops.cpp includes the files of this folder once for each instruction set.
#if defined(SDPA_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SDPA_VECTORS_INL_H
#undef SDPA_VECTORS_INL_H
#else
#define SDPA_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/cpu/loops.hpp"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define SDPA_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
using Floats = Vector<float>;
using Words = Vector<std::uint32_t>;

template <class T>
constexpr Index lanes = hn::MaxLanes(Tag<T>());
static_assert(lanes<float> >= 4, "the loops need vectors of 128 bits or more");

/// With product_rows rows, this leaves registers for one row of b and a broadcast of a.
constexpr int panel_vectors = HWY_REGISTERS >= 32 ? 4 : 2;

template <class T>
constexpr T minus_infinity = -std::numeric_limits<T>::infinity();

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}
template <class T>
HWY_INLINE Vector<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}
template <class T>
HWY_INLINE void store(Vector<T> vector, T* to) {
  hn::StoreU(vector, Tag<T>(), to);
}

template <class T, class Stored>
HWY_INLINE Vector<T> load_as(const Stored* from) {
  if constexpr (std::is_same_v<T, Stored>) {
    return load(from);
  } else {
    return hn::PromoteTo(Tag<T>(), hn::LoadU(hn::Rebind<Stored, Tag<T>>(), from));
  }
}

/// The end of a caller's row, followed by zeros.
template <class T, class Stored>
HWY_NOINLINE Vector<T> load_part_as(const Stored* from, Index count) {
  Stored padded[lanes<T>] = {};
  std::memcpy(padded, from, count * sizeof(Stored));
  return load_as<T>(padded);
}

template <class T, class Stored>
HWY_INLINE void store_as(Vector<T> vector, Stored* to) {
  if constexpr (std::is_same_v<T, Stored>) {
    store(vector, to);
  } else {
    const hn::Rebind<Stored, Tag<T>> narrow;
    hn::StoreU(hn::DemoteTo(narrow, vector), narrow, to);
  }
}

/// Operands that are plain numbers.
struct Singles {
  static constexpr Index per_word = 1;
  template <class V>
  static HWY_INLINE V multiply_add(V a, V b, V sum) {
    return hn::MulAdd(a, b, sum);
  }
};

/// Operands whose every lane holds two bfloat16.
struct Pairs {
  static constexpr Index per_word = 2;
  static HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    const Tag<hwy::bfloat16_t> halves;
    Floats other = splat(0.0F);  // Used only where the instruction is emulated.
    sum = hn::ReorderWidenMulAccumulate(Tag<float>(), hn::BitCast(halves, a), hn::BitCast(halves, b), sum,
                                        other);
    return hn::RearrangeToOddPlusEven(sum, other);
  }
};

/// Coefficients of (2^f - 1) / f for |f| <= 1/2, lowest first, good to well under one rounding.
template <class T>
constexpr auto exp2_coefficients() {
  if constexpr (std::is_same_v<T, float>) {
    return std::array<float, 6>{0.693147203F,   0.240226479F,   0.0555033247F,
                                0.00961843736F, 0.00133988744F, 0.000153533618F};
  } else {
    std::array<double, 13> taylor{std::numbers::ln2};
    for (std::size_t power = 1; power < taylor.size(); ++power)
      taylor[power] = taylor[power - 1] * std::numbers::ln2 / static_cast<double>(power + 1);
    return taylor;
  }
}

/// 2^x = power * (1 + fraction * series), unless it underflows.
template <class T>
struct Exp2Parts {
  Vector<T> power, fraction, series;
  hn::Mask<Tag<T>> underflows;
};

/// Of x = value * factor, which is at most zero.
template <class T>
HWY_INLINE Exp2Parts<T> exp2_parts(Vector<T> value, Vector<T> factor) {
  constexpr int mantissa_bits = hwy::MantissaBits<T>();
  constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
  constexpr T rounder = static_cast<T>((Index{3} << (mantissa_bits - 1)) + bias);
  // Stopping short of the least exponent keeps denormal numbers, which are slow, out of the next product.
  constexpr T least = 16 - bias;
  constexpr auto coefficients = exp2_coefficients<T>();

  const Vector<T> shifted = hn::MulAdd(value, factor, splat(rounder));
  const Vector<T> whole = hn::Sub(shifted, splat(rounder));
  const Vector<T> fraction = hn::MulSub(value, factor, whole);
  Vector<T> series = splat(coefficients.back());
  SDPA_UNROLLED
  for (std::size_t power = coefficients.size() - 1; power > 0; --power)
    series = hn::MulAdd(series, fraction, splat(coefficients[power - 1]));
  const auto bits = hn::ShiftLeft<mantissa_bits>(hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), shifted));
  return {hn::BitCast(Tag<T>(), bits), fraction, series, hn::Lt(whole, splat(least))};
}

/// 2 ^ (factor * (score - maximum)): exactly one at the maximum, zero at minus infinity, and NaN at NaN.
template <class T>
HWY_INLINE Vector<T> weight(Vector<T> score, Vector<T> maximum, Vector<T> factor) {
  const Exp2Parts<T> parts = exp2_parts<T>(hn::Sub(score, maximum), factor);
  const Vector<T> mantissa = hn::MulAdd(parts.series, parts.fraction, splat(T{1}));
  return hn::IfThenZeroElse(parts.underflows, hn::Mul(mantissa, parts.power));
}

/// A row that has seen no key has a maximum of minus infinity, which cannot be subtracted from itself.
template <class T>
HWY_INLINE Vector<T> subtractable(Vector<T> maximum) {
  return hn::IfThenZeroElse(hn::Eq(maximum, splat(minus_infinity<T>)), maximum);
}

/// Goes through e^x - 1, so that the error stays relative near zero, where a softcap multiplies it.
template <class T>
HWY_INLINE Vector<T> tanh(Vector<T> x) {
  const Exp2Parts<T> parts = exp2_parts<T>(hn::Abs(x), splat(-2 * std::numbers::log2e_v<T>));
  const Vector<T> one = splat(T{1});
  const Vector<T> less_one =
      hn::MulAdd(hn::Mul(parts.series, parts.fraction), parts.power, hn::Sub(parts.power, one));
  const Vector<T> magnitude = hn::Div(less_one, hn::Add(less_one, splat(T{2})));
  return hn::CopySign(hn::IfThenElse(parts.underflows, one, magnitude), x);
}

/// Applies the scale and the softcap. `derivatives` may be null.
template <class T>
HWY_INLINE Vector<T> scaled(Vector<T> product, const ScoreRule<T>& rule, T* derivatives, Index offset) {
  if (rule.softcap == 0) return hn::Mul(product, splat(rule.scale));
  const Vector<T> ratio = tanh<T>(hn::Mul(product, splat(rule.scale / rule.softcap)));
  if (derivatives != nullptr) store(hn::NegMulAdd(ratio, ratio, splat(T{1})), derivatives + offset);
  return hn::Mul(ratio, splat(rule.softcap));
}

/// Turns one vector of scores into weights and one of the weights' gradients into the scores'.
template <class T>
HWY_INLINE void differentiate(T* scores, T* gradients, const T* derivatives, Index offset,
                              const GradientRule<T>& rule, Vector<T> maximum, Vector<T> inverse_sum,
                              Vector<T> delta) {
  const Vector<T> normalised =
      hn::Mul(weight<T>(load(scores + offset), maximum, splat(rule.exponent_factor)), inverse_sum);
  Vector<T> gradient =
      hn::Mul(normalised, hn::Sub(hn::Mul(load(gradients + offset), splat(rule.keep_factor)), delta));
  if (derivatives != nullptr) gradient = hn::Mul(gradient, load(derivatives + offset));
  store(normalised, scores + offset);
  store(gradient, gradients + offset);
}

HWY_INLINE Words mix(Words bits) {
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), splat(0x85ebca6bU));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), splat(0xc2b2ae35U));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

/// The vector form of dropout_keeps; `counter` is the key plus the row's low word.
HWY_INLINE Floats after_dropout(Floats weights, Words counter, Words high, std::uint32_t threshold) {
  const auto dropped = hn::Lt(mix(hn::Xor(mix(counter), high)), splat(threshold));
  return hn::IfThenZeroElse(hn::RebindMask(Tag<float>(), dropped), weights);
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
