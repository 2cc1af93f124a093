#include "core/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace sdpa {
namespace {

/// A 16-bit IEEE-style format with the given number of stored mantissa bits.
template <int Mantissa>
struct Half {
  static constexpr int bias = (1 << (14 - Mantissa)) - 1;
  static constexpr std::uint64_t infinity = std::uint64_t{2 * bias + 1} << Mantissa;
  static constexpr int dropped = 52 - Mantissa;
  static constexpr std::uint64_t rebias = std::uint64_t{1023 - bias} << 52;
  static constexpr double smallest_normal = std::bit_cast<double>(rebias + (std::uint64_t{1} << 52));
  static constexpr double smallest = smallest_normal / (1 << Mantissa);

  static double decode(std::uint16_t bits) {
    const std::uint64_t magnitude = bits & 0x7fffU;
    double value = std::bit_cast<double>((magnitude << dropped) + rebias);
    if (magnitude < (1U << Mantissa)) value = static_cast<int>(magnitude) * smallest;
    if (magnitude >= infinity) {
      value = magnitude == infinity ? std::numeric_limits<double>::infinity()
                                    : std::numeric_limits<double>::quiet_NaN();
    }
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | std::uint64_t{bits & 0x8000U} << 48);
  }

  static std::uint16_t encode(double value) {
    if (std::isnan(value)) return 0x7fff;
    const double magnitude = std::abs(value);
    std::uint64_t bits = 0;
    if (magnitude < smallest_normal) {
      bits = static_cast<std::uint64_t>(std::nearbyint(magnitude / smallest));
    } else {
      bits = std::bit_cast<std::uint64_t>(magnitude) - rebias;
      bits += (std::uint64_t{1} << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
      bits = std::min(bits >> dropped, infinity);
    }
    return static_cast<std::uint16_t>(bits | (std::bit_cast<std::uint64_t>(value) >> 48 & 0x8000U));
  }
};

template <typename Stored>
struct Native {
  static double decode(Stored value) { return value; }
  static Stored encode(double value) { return static_cast<Stored>(value); }
};

struct Boolean {
  static double decode(std::uint8_t value) { return value != 0 ? 1 : 0; }
  static std::uint8_t encode(double value) { return value != 0 ? 1 : 0; }
};

template <typename Visitor>
void with_format(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::float32:
      return visit(Native<float>{});
    case DType::float16:
      return visit(Half<10>{});
    case DType::bfloat16:
      return visit(Half<7>{});
    case DType::float64:
      return visit(Native<double>{});
    case DType::boolean:
      return visit(Boolean{});
    case DType::int32:
      return visit(Native<std::int32_t>{});
  }
}

}  // namespace

std::string_view name_of(DType dtype) {
  constexpr std::array names{"float32", "float16", "bfloat16", "float64", "bool", "int32"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::int64_t size_of(DType dtype) {
  std::int64_t size = 0;
  with_format(dtype, [&](auto format) { size = sizeof(format.encode(0)); });
  return size;
}

void load_elements(const void* data, DType dtype, std::int64_t offset, std::span<double> values) {
  with_format(dtype, [&](auto format) {
    const auto* source = static_cast<const decltype(format.encode(0))*>(data) + offset;
    for (double& value : values) value = format.decode(*source++);
  });
}

void store_elements(void* data, DType dtype, std::int64_t offset, std::span<const double> values) {
  with_format(dtype, [&](auto format) {
    auto* target = static_cast<decltype(format.encode(0))*>(data) + offset;
    for (const double value : values) *target++ = format.encode(value);
  });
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
  with_format(dtype, [&](auto format) { value = format.decode(format.encode(value)); });
  return value;
}

}  // namespace sdpa
