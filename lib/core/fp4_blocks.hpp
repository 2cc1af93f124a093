// Blocks of FP4 codes: a sign bit above one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace sdpa::fp4 {

/// ggml's MXFP4. Element i is in the low half of byte i, and element 16 + i in its high half.
struct MxBlock {
  static constexpr std::int64_t size = 32;
  std::uint8_t exponent;  ///< The scale is 2^(exponent - 127), and 255 is NaN.
  std::array<std::uint8_t, size / 2> codes;
};

/// NVIDIA's NVFP4. Element 2i is in the low half of byte i, and element 2i + 1 in its high half.
struct NvBlock {
  static constexpr std::int64_t size = 16;
  std::uint8_t scale;  ///< In float8_e4m3. The tensor's own scale multiplies it.
  std::array<std::uint8_t, size / 2> codes;
};

/// As load_elements and store_scaled. A block with a value that is not finite is all NaN.
template <typename Block>
void load(const void* data, std::int64_t offset, std::span<double> values);
template <typename Block>
void store(void* data, std::int64_t offset, std::span<const double> values, float tensor_scale);

}  // namespace sdpa::fp4
