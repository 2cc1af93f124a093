// Quantised blocks as vectors of floats, and one way to read a row of any type.
#if defined(SDPA_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SDPA_BLOCKS_INL_H
#undef SDPA_BLOCKS_INL_H
#else
#define SDPA_BLOCKS_INL_H
#endif

#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

/// Scales are float16.
struct Q8Block {
  std::uint16_t scale;
  std::int8_t integers[block_elements];
};

/// The low halves of the bytes hold the first 16 integers, and the high halves the rest, each plus 8.
struct Q4Block {
  std::uint16_t scale;
  std::uint8_t nibbles[block_elements / 2];
};

/// FP4 codes in the order of Q4Block, under a scale of 2^(scale - 127).
struct MxBlock {
  std::uint8_t scale;
  std::uint8_t nibbles[block_elements / 2];
};

/// FP4 codes in order, the low half of a byte first, under a scale in E4M3.
struct NvBlock {
  std::uint8_t scale;
  std::uint8_t nibbles[nvfp4_elements / 2];
};

template <class Stored>
constexpr bool is_block = requires { &Stored::scale; };

/// Elements in one Stored.
template <class Stored>
constexpr Index elements_in =
    std::is_same_v<Stored, NvBlock> ? nvfp4_elements : (is_block<Stored> ? block_elements : 1);

template <class Stored>
constexpr Index bytes_in(Index elements) {
  return elements * Index{sizeof(Stored)} / elements_in<Stored>;
}

template <class Stored>
HWY_INLINE const Stored* stored_at(const void* row, Index column) {
  return static_cast<const Stored*>(row) + static_cast<std::size_t>(column) / elements_in<Stored>;
}

HWY_INLINE Floats load_in_block(const Q8Block& block, Index first) {
  return hn::Mul(load_as<float>(block.integers + first), splat(float16_values[block.scale]));
}

HWY_INLINE Floats load_in_block(const Q4Block& block, Index first) {
  const Floats scale = splat(float16_values[block.scale]);
  const auto bytes = load_as<std::int32_t>(block.nibbles + first % 16);
  const auto nibbles = first < 16 ? bytes : hn::ShiftRight<4>(bytes);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // One vector holds all 16 values that the block can have, and the permutation reads only an index's low
  // bits.
  return hn::TableLookupLanes(hn::Mul(hn::Iota(Tag<float>(), -8), scale), hn::Indices512<float>{nibbles.raw});
#else
  return hn::Mul(hn::ConvertTo(Tag<float>(), hn::Sub(hn::And(nibbles, splat(15)), splat(8))), scale);
#endif
}

/// Twice the value of each FP4 code.
inline constexpr std::int8_t doubled_codes[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// By its byte, each scale of an FP4 block times 2^power.
template <class Stored, int power>
inline constexpr auto fp4_scales = [] {
  std::array<float, 256> scales{};
  for (int bits = 0; bits < 256; ++bits) {
    constexpr bool is_e4m3 = std::is_same_v<Stored, NvBlock>;
    const int exponent = is_e4m3 ? std::max(bits >> 3 & 15, 1) - 10 : bits - 127;
    const int significand = is_e4m3 ? ((bits & 7) + ((bits & 120) != 0 ? 8 : 0)) * (bits < 128 ? 1 : -1) : 1;
    const double unit = std::bit_cast<double>(static_cast<std::uint64_t>(1023 + exponent + power) << 52);
    const bool is_nan = (is_e4m3 ? bits | 128 : bits) == 255;
    scales[bits] = is_nan ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(significand * unit);
  }
  return scales;
}();

/// In every 16 bytes, the doubled values of the block's 16 elements that hold `first`.
HWY_INLINE Vector<std::int8_t> doubled_values(const MxBlock& block, Index first) {
  const auto bytes = hn::BitCast(Tag<std::uint32_t>(), hn::LoadDup128(Tag<std::uint8_t>(), block.nibbles));
  const auto codes = hn::And(hn::ShiftRightSame(bytes, first < 16 ? 0 : 4), splat(0x0f0f0f0fU));
  return hn::TableLookupBytes(hn::LoadDup128(Tag<std::int8_t>(), doubled_codes),
                              hn::BitCast(Tag<std::int8_t>(), codes));
}

/// The same, with the even elements before the odd ones.
HWY_INLINE Vector<std::int8_t> doubled_values(const NvBlock& block, Index /*first*/) {
  const Tag<std::uint64_t> tag;
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, block.nibbles, sizeof bytes);
  const auto halves = hn::Shr(splat(bytes), hn::Dup128VecFromValues(tag, 0, 4));
  const auto codes = hn::And(hn::BitCast(Tag<std::uint32_t>(), halves), splat(0x0f0f0f0fU));
  return hn::TableLookupBytes(hn::LoadDup128(Tag<std::int8_t>(), doubled_codes),
                              hn::BitCast(Tag<std::int8_t>(), codes));
}

/// 2^25 times the values of the codes: each doubled value goes to the top of a lane, where it brings its own
/// sign.
template <class Stored>
HWY_INLINE Floats load_codes(const Stored& block, Index first) {
  HWY_ALIGN static constexpr auto to_top = [] {
    std::array<std::int32_t, 16> places{};
    for (int at = 0; at < 16; ++at)
      places[at] = (std::is_same_v<Stored, NvBlock> ? at % 2 * 8 + at / 2 : at) << 24 | 0x808080;
    return places;
  }();
  return hn::ConvertTo(Tag<float>(), hn::TableLookupBytesOr0(doubled_values(block, first),
                                                             load(to_top.data() + (first & 15))));
}

template <class Stored>
  requires(sizeof(Stored::scale) == 1)
HWY_INLINE Floats load_in_block(const Stored& block, Index first) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // As for Q4Block.
  Vector<std::int32_t> nibbles;
  if constexpr (std::is_same_v<Stored, NvBlock>) {
    const auto pairs = load_as<std::uint64_t>(block.nibbles);
    nibbles = hn::BitCast(Tag<std::int32_t>(), hn::Or(pairs, hn::ShiftLeft<28>(pairs)));
  } else {
    const auto bytes = load_as<std::int32_t>(block.nibbles);
    nibbles = first < 16 ? bytes : hn::ShiftRight<4>(bytes);
  }
  return hn::TableLookupLanes(
      hn::Mul(load_as<float>(doubled_codes), splat(fp4_scales<Stored, -1>[block.scale])),
      low_bits_as_indices(nibbles));
#else
  return hn::Mul(load_codes(block, first), splat(fp4_scales<Stored, -25>[block.scale]));
#endif
}

/// With 8 lanes, a scale for each of a block's four vectors costs more than one for each product with them
/// all.
template <class Stored>
constexpr bool scales_late = elements_in<Stored> == block_elements && lanes<float> == 8;

template <class Stored>
HWY_INLINE Floats scale_of(const Stored& block) {
  if constexpr (std::is_same_v<Stored, MxBlock>) {
    return splat(fp4_scales<Stored, 0>[block.scale]);
  } else {
    return splat(float16_values[block.scale]);
  }
}

/// What load_unscaled leaves out besides the block's scale.
template <class Stored>
constexpr float unscaled_unit =
    std::is_same_v<Stored, Q4Block> ? 0x1p-28F : (std::is_same_v<Stored, MxBlock> ? 0x1p-25F : 1);

template <int vectors>
HWY_INLINE void load_unscaled(const MxBlock& block, Floats (&to)[vectors]) {
  SDPA_UNROLLED
  for (int at = 0; at < vectors; ++at) to[at] = load_codes(block, at * lanes<float>);
}

template <int vectors>
HWY_INLINE void load_unscaled(const Q8Block& block, Floats (&to)[vectors]) {
  SDPA_UNROLLED
  for (int at = 0; at < vectors; ++at) to[at] = load_as<float>(block.integers + at * lanes<float>);
}

/// Each nibble goes to the top of a lane, where it brings its own sign.
template <int vectors>
HWY_INLINE void load_unscaled(const Q4Block& block, Floats (&to)[vectors]) {
  const Tag<std::int32_t> tag;
  const auto both = hn::Xor(hn::BitCast(tag, hn::LoadDup128(Tag<std::uint8_t>(), block.nibbles)),
                            hn::BitCast(tag, splat<std::uint8_t>(0x88)));
  const auto high_nibbles = hn::BitCast(tag, splat<std::uint8_t>(0xf0));
  SDPA_UNROLLED
  for (int at = 0; at < vectors; ++at) {
    const auto bytes = hn::And(at < vectors / 2 ? hn::ShiftLeft<4>(both) : both, high_nibbles);
    const auto to_top = hn::Or(hn::ShiftLeft<24>(hn::Iota(tag, at * lanes<float> % 16)), splat(0x808080));
    to[at] = hn::ConvertTo(Tag<float>(), hn::TableLookupBytesOr0(bytes, to_top));
  }
}

/// The vector that starts `offset` elements after `from`. With a constant offset, neighbours share the work
/// on their block's scale.
template <class Stored>
HWY_INLINE Floats load_floats(const Stored* from, Index offset) {
  if constexpr (is_block<Stored>) {
    return load_in_block(*stored_at<Stored>(from, offset), offset & (elements_in<Stored> - 1));
  } else {
    return load_as<float>(from + offset);
  }
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
