#include "core/dtype.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/fp4_blocks.hpp"
#include "core/ggml_blocks.hpp"

namespace sdpa {
namespace {

/// An IEEE-style format narrower than float, with the given number of stored mantissa bits. Without
/// infinities, only the very last magnitude is special, and is NaN.
template <typename Stored, int Mantissa, bool HasInfinity = true>
struct Narrow {
  static constexpr int precision = Mantissa + 1;
  static constexpr int sign_place = 8 * sizeof(Stored) - 1;
  static constexpr std::uint64_t sign = std::uint64_t{1} << sign_place;
  static constexpr int bias = (1 << (sign_place - 1 - Mantissa)) - 1;
  static constexpr std::uint64_t infinity = HasInfinity ? std::uint64_t{2 * bias + 1} << Mantissa : sign - 1;
  static constexpr int dropped = 52 - Mantissa;
  static constexpr std::uint64_t rebias = std::uint64_t{1023 - bias} << 52;
  static constexpr double smallest_normal = std::bit_cast<double>(rebias + (std::uint64_t{1} << 52));
  static constexpr double smallest = smallest_normal / (1 << Mantissa);

  static double decode(Stored bits) {
    const std::uint64_t magnitude = bits & (sign - 1);
    double value = std::bit_cast<double>((magnitude << dropped) + rebias);
    if (magnitude < (1U << Mantissa)) value = static_cast<int>(magnitude) * smallest;
    if (magnitude >= infinity) {
      value = HasInfinity && magnitude == infinity ? std::numeric_limits<double>::infinity()
                                                   : std::numeric_limits<double>::quiet_NaN();
    }
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | (bits & sign) << (63 - sign_place));
  }

  static Stored encode(double value) {
    if (std::isnan(value)) return sign - 1;
    const double magnitude = std::abs(value);
    std::uint64_t bits = 0;
    if (magnitude < smallest_normal) {
      bits = static_cast<std::uint64_t>(std::nearbyint(magnitude / smallest));
    } else {
      bits = std::bit_cast<std::uint64_t>(magnitude) - rebias;
      bits += (std::uint64_t{1} << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
      bits = std::min(bits >> dropped, infinity);
    }
    return static_cast<Stored>(bits | (std::bit_cast<std::uint64_t>(value) >> (63 - sign_place) & sign));
  }
};

template <typename Stored>
struct Native {
  static constexpr int precision = std::is_floating_point_v<Stored> ? std::numeric_limits<Stored>::digits : 0;
  static double decode(Stored value) { return value; }
  static Stored encode(double value) { return static_cast<Stored>(value); }
};

struct Int8 {
  static constexpr int precision = 0;
  static double decode(std::int8_t value) { return value; }
  static std::int8_t encode(double value) {
    return static_cast<std::int8_t>(std::isnan(value) ? 0 : std::nearbyint(std::clamp(value, -127.0, 127.0)));
  }
};

struct Boolean {
  static constexpr int precision = 0;
  static double decode(std::uint8_t value) { return value != 0 ? 1 : 0; }
  static std::uint8_t encode(double value) { return value != 0 ? 1 : 0; }
};

template <typename Format, int FullScale = 0>
constexpr DTypeTraits row(DType dtype, std::string_view name, std::string_view aliases,
                          std::string_view safetensors_code, std::uint8_t dlpack_code) {
  using Stored = decltype(Format::encode(0));
  const auto load = [](const void* data, std::int64_t offset, std::span<double> values) {
    for (double& value : values) value = Format::decode(static_cast<const Stored*>(data)[offset++]);
  };
  const auto store = [](void* data, std::int64_t offset, std::span<const double> values, float scale) {
    for (double value : values) {
      if (FullScale > 0 && scale != 1 && std::isfinite(value))
        value = std::clamp<float>(static_cast<float>(value) / scale, -FullScale, FullScale);
      static_cast<Stored*>(data)[offset++] = Format::encode(value);
    }
  };
  return {dtype,
          name,
          aliases,
          safetensors_code,
          dlpack_code,
          sizeof(Stored),
          1,
          FullScale,
          Format::precision,
          load,
          store,
          sizeof(Stored) - 1,
          sizeof(Stored),
          0x80};
}

// DLPack has no types in blocks, so they travel as bytes.

/// The sign is that of the float16 scale, which comes first.
template <typename Block>
constexpr DTypeTraits ggml_row(DType dtype, std::string_view name) {
  const auto store = [](void* data, std::int64_t offset, std::span<const double> values, float /*scale*/) {
    ggml::store<Block>(data, offset, values);
  };
  return {dtype, name, "", "",  kDLUInt, sizeof(Block), ggml::block_size, 0, 0, ggml::load<Block>,
          store, 1,    2,  0x80};
}

template <typename Block>
constexpr DTypeTraits fp4_row(DType dtype, std::string_view name, double full_scale) {
  return {dtype,
          name,
          "",
          "",
          kDLUInt,
          sizeof(Block),
          Block::size,
          full_scale,
          0,
          fp4::load<Block>,
          fp4::store<Block>,
          1,
          sizeof(Block),
          0x88};
}

constexpr std::array dtype_table{
    row<Native<float>>(DType::float32, "float32", "fp32 f32 float single", "F32", kDLFloat),
    row<Narrow<std::uint16_t, 10>>(DType::float16, "float16", "fp16 f16 half", "F16", kDLFloat),
    row<Narrow<std::uint16_t, 7>>(DType::bfloat16, "bfloat16", "bf16", "BF16", kDLBfloat),
    row<Native<double>>(DType::float64, "float64", "fp64 f64 double", "F64", kDLFloat),
    row<Boolean>(DType::boolean, "bool", "", "BOOL", kDLBool),
    row<Native<std::int32_t>>(DType::int32, "int32", "", "I32", kDLInt),
    row<Narrow<std::uint8_t, 3, false>, 448>(DType::float8_e4m3, "float8_e4m3",
                                             "fp8 float8 e4m3 fp8_e4m3 float8_e4m3fn", "", kDLFloat8_e4m3fn),
    row<Narrow<std::uint8_t, 2>, 57344>(DType::float8_e5m2, "float8_e5m2", "e5m2 fp8_e5m2", "",
                                        kDLFloat8_e5m2),
    row<Int8, 127>(DType::int8, "int8", "i8", "", kDLInt),
    ggml_row<ggml::Q8Block>(DType::q8_0, "q8_0"),
    ggml_row<ggml::Q4Block>(DType::q4_0, "q4_0"),
    fp4_row<fp4::MxBlock>(DType::mxfp4, "mxfp4", 0),
    fp4_row<fp4::NvBlock>(DType::nvfp4, "nvfp4", 6 * 448),
};
static_assert(std::ranges::is_sorted(dtype_table, {}, &DTypeTraits::dtype) &&
              static_cast<std::size_t>(dtype_table.back().dtype) + 1 == dtype_table.size());

}  // namespace

std::span<const DTypeTraits> all_dtypes() { return dtype_table; }

double DTypeTraits::largest() const {
  if (full_scale > 0) return full_scale;
  return std::ldexp(2 - std::ldexp(2.0, -precision), (1 << (exponent_bits() - 1)) - 1);
}

double DTypeTraits::smallest_subnormal() const {
  return std::ldexp(1.0, 3 - (1 << (exponent_bits() - 1)) - precision);
}

void negate_elements(void* data, DType dtype, std::int64_t offset, std::int64_t count) {
  const DTypeTraits traits = traits_of(dtype);
  auto* block = static_cast<std::uint8_t*>(data) + bytes_of(dtype, offset);
  // A word of elements at a time.
  if (traits.block == 1 && dtype != DType::int8) {
    std::array<std::uint8_t, sizeof(std::uint64_t)> signs{};
    for (std::size_t at = traits.first_sign; at < signs.size(); at += traits.bytes)
      signs[at] = traits.sign_mask;
    const std::int64_t per_word = std::ssize(signs) / traits.bytes;
    for (; count >= per_word; count -= per_word, block += signs.size()) {
      std::uint64_t word = 0;
      std::memcpy(&word, block, sizeof word);
      word ^= std::bit_cast<std::uint64_t>(signs);
      std::memcpy(block, &word, sizeof word);
    }
  }
  for (; count > 0; count -= traits.block, block += traits.bytes) {
    for (std::int64_t at = traits.first_sign; at < traits.end_sign; ++at)
      block[at] = static_cast<std::uint8_t>(dtype == DType::int8 ? -block[at] : block[at] ^ traits.sign_mask);
  }
}

double load_element(const void* data, DType dtype, std::int64_t offset) {
  double value = 0;
  load_elements(data, dtype, offset, {&value, 1});
  return value;
}

void store_element(void* data, DType dtype, std::int64_t offset, double value) {
  store_elements(data, dtype, offset, {&value, 1});
}

double round_to(DType dtype, double value) {
  alignas(double) std::array<std::byte, sizeof(double)> stored{};
  store_element(stored.data(), dtype, 0, value);
  return load_element(stored.data(), dtype, 0);
}

}  // namespace sdpa
