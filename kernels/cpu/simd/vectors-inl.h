// The vocabulary of the loops: vectors, element conversion, the exponential and the dropout hash.
// loops.cpp and stream_loops.cpp include the files of this folder once for each instruction set.
#if defined(SDPA_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SDPA_VECTORS_INL_H
#undef SDPA_VECTORS_INL_H
#else
#define SDPA_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/cpu/loops.hpp"

// Arrays of vectors stay in registers only if every loop over them is unrolled, and every lambda inlined.
#define SDPA_UNROLLED _Pragma("GCC unroll 32")
#define SDPA_INLINED HWY_ATTR __attribute__((always_inline))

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

constexpr bool converts_float16 = (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64;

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

/// The same pointer. The compiler cannot work out addresses from it beforehand, only to spill them.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

HWY_INLINE void fetch(const void* address) { __builtin_prefetch(address, 0, 3); }

HWY_INLINE auto low_bits_as_indices(Vector<std::int32_t> bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::Indices512<float>{bits.raw};  // The permutation reads only those.
#else
  return hn::IndicesFromVec(Tag<float>(), hn::And(bits, splat<std::int32_t>(lanes<float> - 1)));
#endif
}

/// FP8, by its bits.
enum class E4M3 : std::int8_t {};
enum class E5M2 : std::uint8_t {};

using HalfBits = hn::Rebind<std::int16_t, Tag<float>>;

template <class V>
HWY_INLINE Floats from_float16(V bits) {
  const Floats wide =
      hn::PromoteTo(Tag<float>(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag<float>>(), bits));
  if constexpr (converts_float16) return wide;
  // Highway's emulation reads infinity and NaN as numbers past the largest float16.
  const auto special = hn::Ge(hn::Abs(wide), splat(65536.0F));
  return hn::Or(wide, hn::IfThenElseZero(special, splat(std::numeric_limits<float>::infinity())));
}

/// A vector of the elements, or of their bits where Highway has no such type.
template <class Stored>
using Lane = std::conditional_t<std::is_enum_v<Stored>, std::int8_t, Stored>;

/// Signed bytes of E4M3 to the bits of float16.
template <class Wide, class V>
HWY_INLINE hn::Vec<Wide> e4m3_as_float16(Wide wide, V bytes) {
  // The exponent's top bit is a copy of the sign, to be cleared. Only NaN carries into it, and sets it.
  const auto bits = hn::ShiftLeft<7>(hn::PromoteTo(wide, bytes));
  return hn::Xor(bits, hn::And(hn::Add(bits, hn::Set(wide, 0x80)), hn::Set(wide, 0x4000)));
}

/// E4M3 comes out as a 256th of its value: see unit_of.
template <class T, class Stored, class V>
HWY_INLINE Vector<T> convert(V stored) {
  if constexpr (std::is_same_v<T, Stored>) {
    return stored;
  } else if constexpr (std::is_same_v<Stored, hwy::float16_t>) {
    return from_float16(stored);
  } else if constexpr (std::is_same_v<Stored, E5M2> && lanes<T> == 8) {
    const hn::Repartition<std::int8_t, HalfBits> bytes;
    return from_float16(hn::InterleaveLower(bytes, hn::Zero(bytes), hn::ResizeBitCast(bytes, stored)));
  } else if constexpr (std::is_same_v<Stored, E5M2>) {
    return from_float16(hn::ShiftLeft<8>(hn::PromoteTo(HalfBits(), stored)));
  } else if constexpr (std::is_same_v<Stored, E4M3>) {
    return from_float16(e4m3_as_float16(HalfBits(), stored));
  } else if constexpr (std::is_same_v<Stored, std::int8_t>) {
    return hn::ConvertTo(Tag<T>(), hn::PromoteTo(Tag<std::int32_t>(), stored));
  } else {
    return hn::PromoteTo(Tag<T>(), stored);
  }
}

template <class T, class Stored>
HWY_INLINE Vector<T> load_as(const Stored* from) {
  return convert<T, Stored>(
      hn::LoadU(hn::Rebind<Lane<Stored>, Tag<T>>(), reinterpret_cast<const Lane<Stored>*>(from)));
}

/// The end of a caller's row, followed by zeros.
template <class T, class Stored>
HWY_NOINLINE Vector<T> copy_part_as(const Stored* from, Index count) {
  Stored padded[lanes<T>] = {};
  std::memcpy(padded, from, count * sizeof(Stored));
  return load_as<T>(padded);
}

/// The same, or a whole vector if the row has that many left.
template <class T, class Stored>
HWY_INLINE Vector<T> load_part_as(const Stored* from, Index count) {
  if constexpr (HWY_MEM_OPS_MIGHT_FAULT) {
    return count >= lanes<T> ? load_as<T>(from) : copy_part_as<T>(from, count);
  } else {
    return convert<T, Stored>(
        hn::LoadN(hn::Rebind<Lane<Stored>, Tag<T>>(), reinterpret_cast<const Lane<Stored>*>(from), count));
  }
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
  static constexpr bool is_fixed_point = false;
  template <class V>
  static HWY_INLINE V multiply_add(V a, V b, V sum) {
    return hn::MulAdd(a, b, sum);
  }
};

/// Operands whose every lane holds two bfloat16.
struct Pairs {
  static constexpr Index per_word = 2;
  static constexpr bool is_fixed_point = false;
  static HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    const Tag<hwy::bfloat16_t> halves;
    Floats other = splat(0.0F);  // Used only where the instruction is emulated.
    sum = hn::ReorderWidenMulAccumulate(Tag<float>(), hn::BitCast(halves, a), hn::BitCast(halves, b), sum,
                                        other);
    return hn::RearrangeToOddPlusEven(sum, other);
  }
};

/// Each lane gets the nearest bfloat16 of both. A NaN here has a zero lower half, so stays one.
HWY_INLINE Floats rounded_pair(Floats first, Floats second) {
  const Words low = hn::Add(hn::BitCast(Tag<std::uint32_t>(), first), splat(0x8000U));
  const Words high = hn::Add(hn::BitCast(Tag<std::uint32_t>(), second), splat(0x8000U));
  return hn::BitCast(Tag<float>(), hn::OrAnd(hn::ShiftRight<16>(low), high, splat(0xffff0000U)));
}

/// Coefficients of (2^f - 1) / f for |f| <= 1/2, lowest first, good to well under one rounding.
/// Weights that become bfloat16 get fewer, within 3e-6: under a six-hundredth of that rounding.
template <class T, class Format = Singles>
constexpr auto exp2_coefficients() {
  if constexpr (std::is_same_v<Format, Pairs>) {
    return std::array<float, 4>{0.693124193F, 0.240240986F, 0.0559064262F, 0.00958285322F};
  } else if constexpr (std::is_same_v<T, float>) {
    return std::array<float, 6>{0.693147203F,   0.240226479F,   0.0555033247F,
                                0.00961843736F, 0.00133988744F, 0.000153533618F};
  } else {
    std::array<double, 13> taylor{std::numbers::ln2};
    for (std::size_t power = 1; power < taylor.size(); ++power)
      taylor[power] = taylor[power - 1] * std::numbers::ln2 / static_cast<double>(power + 1);
    return taylor;
  }
}

/// Stopping short of the type's own keeps denormal numbers, which are slow, out of the next product.
template <class T>
constexpr int least_exponent = 17 - std::numeric_limits<T>::max_exponent;

/// 2^x = power * (1 + fraction * series), unless it underflows.
template <class T>
struct Exp2Parts {
  static constexpr int mantissa_bits = hwy::MantissaBits<T>();
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  /// Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
  static constexpr T rounder = static_cast<T>((Index{3} << (mantissa_bits - 1)) + bias);

  HWY_INLINE Vector<T> power() const {
    return hn::BitCast(Tag<T>(),
                       hn::ShiftLeft<mantissa_bits>(hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), rounded)));
  }
  HWY_INLINE hn::Mask<Tag<T>> underflows() const {
    return hn::Lt(rounded, splat(rounder + least_exponent<T>));
  }

  Vector<T> rounded, fraction, series;
};

/// Of x = value * factor, which is at most zero. Each is a long chain of dependent steps, so several are
/// taken side by side.
template <class T, class Format = Singles, int count>
HWY_INLINE void split_exp2(const Vector<T> (&values)[count], Vector<T> factor, Exp2Parts<T> (&parts)[count]) {
  constexpr auto coefficients = exp2_coefficients<T, Format>();
  const Vector<T> rounder = splat(Exp2Parts<T>::rounder);
  SDPA_UNROLLED
  for (int at = 0; at < count; ++at) parts[at].rounded = hn::MulAdd(values[at], factor, rounder);
  SDPA_UNROLLED
  for (int at = 0; at < count; ++at) {
    parts[at].fraction = hn::MulSub(values[at], factor, hn::Sub(parts[at].rounded, rounder));
    parts[at].series = splat(coefficients.back());
  }
  SDPA_UNROLLED
  for (std::size_t power = coefficients.size() - 1; power > 0; --power) {
    SDPA_UNROLLED
    for (Exp2Parts<T>& part : parts)
      part.series = hn::MulAdd(part.series, part.fraction, splat(coefficients[power - 1]));
  }
}

/// As to_weights, where one vector holds a table of the 16 powers 2^(j / 16), which leaves a far shorter
/// series.
template <class Format, int count>
HWY_INLINE void look_up_weights(Floats (&differences)[count], Floats factor) {
  static constexpr float powers[16] = {
      1.0F,        1.04427378F, 1.09050773F, 1.13878863F, 1.18920712F, 1.24185781F, 1.29683955F, 1.35425555F,
      1.41421356F, 1.47682615F, 1.54221083F, 1.61049033F, 1.68179283F, 1.75625216F, 1.83400809F, 1.91520656F};
  // Adding this rounds to sixteenths, and leaves their number in the low bits.
  constexpr float rounder = 3 << 18;
  Floats rounded[count], sixteenths[count], fraction[count], series[count];
  SDPA_UNROLLED
  for (int at = 0; at < count; ++at) {
    rounded[at] = hn::MulAdd(differences[at], factor, splat(rounder));
    sixteenths[at] = hn::Sub(rounded[at], splat(rounder));
    fraction[at] = hn::MulSub(differences[at], factor, sixteenths[at]);
  }
  SDPA_UNROLLED
  for (int at = 0; at < count; ++at) {
    series[at] = Format::per_word > 1
                     ? hn::MulAdd(fraction[at], splat(0.240226507F), splat(0.693187833F))
                     : hn::MulAdd(hn::MulAdd(fraction[at], splat(0.0555054108F), splat(0.240234315F)),
                                  fraction[at], splat(0.693147181F));
    series[at] = hn::Mul(series[at], fraction[at]);
  }
  SDPA_UNROLLED
  for (int at = 0; at < count; ++at) {
    const Floats power = hn::TableLookupLanes(
        load(powers), low_bits_as_indices(hn::BitCast(Tag<std::int32_t>(), rounded[at])));
    // A NaN comes back with the exponent.
    const auto counts = hn::Ge(sixteenths[at], splat(static_cast<float>(least_exponent<float>)));
    differences[at] = hn::MulByFloorPow2(hn::MaskedMulAdd(counts, power, series[at], power), sixteenths[at]);
  }
}

/// How many exponentials to take side by side.
constexpr int abreast = 4;

/// Each score becomes 2 ^ (factor * (score - maximum)): exactly one at the maximum, zero at minus infinity,
/// and NaN at NaN.
template <class T, class Format = Singles, int count>
HWY_INLINE void to_weights(Vector<T> (&scores)[count], Vector<T> maximum, Vector<T> factor) {
  SDPA_UNROLLED
  for (Vector<T>& score : scores) score = hn::Sub(score, maximum);
  if constexpr (std::is_same_v<T, float> && lanes<T> == 16) return look_up_weights<Format>(scores, factor);
  Exp2Parts<T> parts[count];
  split_exp2<T, Format>(scores, factor, parts);
  SDPA_UNROLLED
  for (Exp2Parts<T>& part : parts) part.series = hn::MulAdd(part.series, part.fraction, splat(T{1}));
  SDPA_UNROLLED
  for (int at = 0; at < count; ++at)
    scores[at] = hn::IfThenZeroElse(parts[at].underflows(), hn::Mul(parts[at].series, parts[at].power()));
}

/// A row that has seen no key has a maximum of minus infinity, which cannot be subtracted from itself.
template <class T>
HWY_INLINE Vector<T> subtractable(Vector<T> maximum) {
  return hn::IfThenZeroElse(hn::Eq(maximum, splat(minus_infinity<T>)), maximum);
}

/// Goes through e^x - 1, so that the error stays relative near zero, where a softcap multiplies it.
template <class T>
HWY_INLINE Vector<T> tanh(Vector<T> x) {
  Exp2Parts<T> parts[1];
  split_exp2<T, Singles, 1>({hn::Abs(x)}, splat(-2 * std::numbers::log2e_v<T>), parts);
  const Exp2Parts<T>& part = parts[0];
  const Vector<T> one = splat(T{1});
  const Vector<T> less_one =
      hn::MulAdd(hn::Mul(part.series, part.fraction), part.power(), hn::Sub(part.power(), one));
  const Vector<T> magnitude = hn::Div(less_one, hn::Add(less_one, splat(T{2})));
  return hn::CopySign(hn::IfThenElse(part.underflows(), one, magnitude), x);
}

/// Applies the scale and the softcap. `derivatives` may be null.
template <class T>
HWY_INLINE Vector<T> scaled(Vector<T> product, const ScoreRule<T>& rule, T* derivatives, Index offset) {
  if (rule.softcap == 0) return hn::Mul(product, splat(rule.scale));
  const Vector<T> ratio = tanh<T>(hn::Mul(product, splat(rule.scale / rule.softcap)));
  if (derivatives != nullptr) store(hn::NegMulAdd(ratio, ratio, splat(T{1})), derivatives + offset);
  return hn::Mul(ratio, splat(rule.softcap));
}

/// Calls use(offset, weights) for `count` vectors of scores that are `stride` apart, and returns the sum of
/// the weights.
template <class Precision = Singles, class T, class Use>
HWY_INLINE Vector<T> for_each_weight(const T* scores, Index count, Index stride, Vector<T> maximum,
                                     Vector<T> factor, const Use& use) {
  static_assert(abreast == 4);
  Vector<T> sum = splat(T{0});
  Index offset = 0;
  for (; count >= abreast; count -= abreast, offset += abreast * stride) {
    Vector<T> several[abreast];
    SDPA_UNROLLED
    for (int at = 0; at < abreast; ++at) several[at] = load(scores + offset + at * stride);
    to_weights<T, Precision>(several, maximum, factor);
    SDPA_UNROLLED
    for (int at = 0; at < abreast; ++at) use(offset + at * stride, several[at]);
    // Added in pairs, so that the long sum rounds a quarter as often.
    sum = hn::Add(sum, hn::Add(hn::Add(several[0], several[1]), hn::Add(several[2], several[3])));
  }
  for (; count > 0; --count, offset += stride) {
    Vector<T> one[1] = {load(scores + offset)};
    to_weights<T, Precision>(one, maximum, factor);
    use(offset, one[0]);
    sum = hn::Add(sum, one[0]);
  }
  return sum;
}

/// Turns `count` vectors of scores, `stride` apart, into weights, and returns their sum.
template <class Precision = Singles, class T>
HWY_INLINE Vector<T> exponentiate(T* scores, Index count, Index stride, Vector<T> maximum, Vector<T> factor) {
  return for_each_weight<Precision>(scores, count, stride, maximum, factor,
                                    [&](Index offset, Vector<T> weights)
                                        HWY_ATTR { store(weights, scores + offset); });
}

/// Turns such scores into normalised weights, and the weights' gradients into the scores'.
template <class T>
HWY_INLINE void differentiate(T* scores, T* gradients, const T* derivatives, Index count, Index stride,
                              GradientRule<T> rule, Vector<T> maximum, Vector<T> inverse_sum,
                              Vector<T> delta) {
  for_each_weight(scores, count, stride, subtractable<T>(maximum), splat(rule.exponent_factor),
                  [&](Index offset, Vector<T> weights) HWY_ATTR {
                    const Vector<T> normalised = hn::Mul(weights, inverse_sum);
                    Vector<T> gradient = hn::Mul(
                        normalised, hn::MulSub(load(gradients + offset), splat(rule.keep_factor), delta));
                    if (derivatives != nullptr) gradient = hn::Mul(gradient, load(derivatives + offset));
                    store(normalised, scores + offset);
                    store(gradient, gradients + offset);
                  });
}

/// The greatest of `start` and `count` vectors, `stride` apart. Four chains, since a maximum takes longer
/// than a load.
template <class T>
HWY_INLINE Vector<T> greatest(const T* scores, Index count, Index stride, Vector<T> start) {
  Vector<T> chains[4] = {start, start, start, start};
  for (; count >= 4; count -= 4, scores += 4 * stride) {
    SDPA_UNROLLED
    for (int chain = 0; chain < 4; ++chain)
      chains[chain] = hn::Max(chains[chain], load(scores + chain * stride));
  }
  for (; count > 0; --count, scores += stride) chains[0] = hn::Max(chains[0], load(scores));
  return hn::Max(hn::Max(chains[0], chains[1]), hn::Max(chains[2], chains[3]));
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
