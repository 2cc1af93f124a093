// The arithmetic is in float32, in the order that gives the bits of ggml for MXFP4 and of torchao for NVFP4.
#include "core/fp4_blocks.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"

namespace sdpa::fp4 {
namespace {

constexpr std::array magnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
constexpr int sign_bit = 8;

double scale_of(const MxBlock& block) {
  return block.exponent == 255 ? NAN : std::ldexp(1.0, block.exponent - 127);
}
double scale_of(const NvBlock& block) { return load_element(&block.scale, DType::float8_e4m3, 0); }

int code_at(const MxBlock& block, std::int64_t index) {
  return block.codes[index % 16] >> (index / 16 * 4) & 15;
}
int code_at(const NvBlock& block, std::int64_t index) {
  return block.codes[index / 2] >> (index % 2 * 4) & 15;
}

/// The nearest magnitude's code. A tie goes to the smaller one, or with `to_even` to the even one.
int nearest_code(float magnitude, bool to_even) {
  int code = 0;
  for (std::size_t above = 1; above < magnitudes.size(); ++above) {
    const float middle = (magnitudes[above - 1] + magnitudes[above]) / 2;
    code += (to_even && above % 2 == 0 ? magnitude >= middle : magnitude > middle) ? 1 : 0;
  }
  return code;
}

/// `largest` is NaN if a value is not finite.
void quantise(const std::array<float, MxBlock::size>& values, float largest, float /*tensor_scale*/,
              MxBlock& block) {
  block = {.exponent = 255};
  if (std::isnan(largest)) return;
  block.exponent = static_cast<std::uint8_t>(std::max(std::floor(std::log2(largest)) - 2 + 127, 0.0F));
  const float inverse = std::ldexp(1.0F, 127 - block.exponent);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const int code = nearest_code(std::abs(values[i]) * inverse, false);
    block.codes[i % 16] |= (code != 0 && values[i] < 0 ? code | sign_bit : code) << (i / 16 * 4);
  }
}

void quantise(const std::array<float, NvBlock::size>& values, float largest, float tensor_scale,
              NvBlock& block) {
  block = {};
  store_element(&block.scale, DType::float8_e4m3, 0, std::clamp(largest / 6 / tensor_scale, 0x1p-6F, 448.0F));
  if (std::isnan(largest)) return;
  const float inverse = 1 / tensor_scale / static_cast<float>(scale_of(block));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const int code = nearest_code(std::abs(values[i]) * inverse, true);
    block.codes[i / 2] |= (std::signbit(values[i]) ? code | sign_bit : code) << (i % 2 * 4);
  }
}

}  // namespace

template <typename Block>
void load(const void* data, std::int64_t offset, std::span<double> values) {
  while (!values.empty()) {
    const Block& block = static_cast<const Block*>(data)[offset / Block::size];
    const std::array signed_scales{scale_of(block), -scale_of(block)};
    const std::int64_t first = offset % Block::size;
    const std::int64_t count = std::min(Block::size - first, std::ssize(values));
    for (std::int64_t i = 0; i < count; ++i) {
      const int code = code_at(block, first + i);
      values[i] = signed_scales[code / sign_bit] * magnitudes[code % sign_bit];
    }
    offset += count;
    values = values.subspan(count);
  }
}

template <typename Block>
void store(void* data, std::int64_t offset, std::span<const double> values, float tensor_scale) {
  for (Block* block = static_cast<Block*>(data) + offset / Block::size; !values.empty(); ++block) {
    std::array<float, Block::size> floats;
    float largest = 0;
    bool is_finite = true;
    for (std::size_t i = 0; i < floats.size(); ++i) {
      floats[i] = static_cast<float>(values[i]);
      is_finite &= std::isfinite(floats[i]);
      largest = std::max(largest, std::abs(floats[i]));
    }
    quantise(floats, is_finite ? largest : NAN, tensor_scale, *block);
    values = values.subspan(Block::size);
  }
}

template void load<MxBlock>(const void*, std::int64_t, std::span<double>);
template void load<NvBlock>(const void*, std::int64_t, std::span<double>);
template void store<MxBlock>(void*, std::int64_t, std::span<const double>, float);
template void store<NvBlock>(void*, std::int64_t, std::span<const double>, float);

}  // namespace sdpa::fp4
