// How the zoo's kernel reads and writes its tensors, with the faults of that.
#pragma once

#include <sdpa/plugin.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

using Index = std::int64_t;
using Vector = std::vector<float>;

constexpr std::size_t fault_slots = 1 << 20;

constexpr std::size_t slot_of(std::string_view name) {
  std::size_t hash = 0;
  for (const char letter : name) hash = hash * 131 + static_cast<std::size_t>(letter);
  return hash % fault_slots;
}

struct Fault {
  consteval Fault(const char* name) : slot(slot_of(name)) {}
  std::size_t slot;
};

inline std::size_t planted_slot = slot_of(std::getenv("FAULT") != nullptr ? std::getenv("FAULT") : "");
inline std::array<bool, fault_slots> reached_slots;

/// It comes last in a condition, so that the test can tell which calls a fault could change.
inline bool planted(Fault fault) {
  reached_slots[fault.slot] = true;
  return fault.slot == planted_slot;
}

inline float from_e4m3(std::uint8_t bits) {
  const int exponent = bits >> 3 & 15, mantissa = bits & 7;
  const int bias = planted("FP8 has the bias of another vendor") ? 8 : 7;
  if ((bits & 127) == 127 || (exponent == 15 && planted("FP8 has no numbers past 240"))) return NAN;
  const float magnitude =
      std::ldexp(static_cast<float>(exponent == 0 ? 2 * mantissa : 8 + mantissa), exponent - bias - 3);
  return bits < 128 ? magnitude : -magnitude;
}

/// Outside the tensor it gives zero, as a GPU's bounded loads do, so that no fault ends the test's process.
inline float load(const DLTensor* tensor, Index at) {
  Index last = 0;
  for (int axis = 0; axis < tensor->ndim; ++axis) last += (tensor->shape[axis] - 1) * tensor->strides[axis];
  if (at > last || (at > INT32_MAX && planted("offsets have 32 bits"))) return 0;
  const bool from_storage = tensor->byte_offset > 0 && planted("storage offset is ignored");
  const void* const data = static_cast<const char*>(tensor->data) + (from_storage ? 0 : tensor->byte_offset);
  if (tensor->dtype.bits == 32) return static_cast<const float*>(data)[at];
  if (tensor->dtype.bits == 16) {
    if (tensor->dtype.code == kDLFloat) return static_cast<const _Float16*>(data)[at];
    return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(data)[at]} << 16);
  }
  const std::uint8_t byte = static_cast<const std::uint8_t*>(data)[at];
  if (tensor->dtype.code == kDLFloat8_e5m2 && !planted("e5m2 is read as e4m3"))
    return std::bit_cast<_Float16>(static_cast<std::uint16_t>(byte << 8));
  if (tensor->dtype.code == kDLFloat8_e4m3fn || tensor->dtype.code == kDLFloat8_e5m2) return from_e4m3(byte);
  return tensor->dtype.code == kDLInt && !planted("int8 is unsigned")
             ? static_cast<float>(static_cast<std::int8_t>(byte))
             : static_cast<float>(byte);
}

inline Index integer(const DLTensor* tensor, Index at) {
  return static_cast<const std::int32_t*>(tensor->data)[at];
}
inline float to_half(float value) { return static_cast<_Float16>(value); }

struct Place {
  Index entry, head, row;

  Index in(const DLTensor* tensor) const {
    return entry * tensor->strides[0] + head * tensor->strides[1] + row * tensor->strides[2];
  }
};

inline Vector read(const DLTensor* tensor, Place place, const DLTensor* scale = nullptr) {
  Vector values(tensor->shape[3]);
  const Index stride =
      tensor->strides[3] != 1 && planted("last stride is taken for 1") ? 1 : tensor->strides[3];
  for (Index i = 0; i < tensor->shape[3]; ++i)
    values[i] = load(tensor, place.in(tensor) + i * stride) * (scale != nullptr ? load(scale, 0) : 1);
  return values;
}

inline Vector read_blocks(const DLTensor* tensor, Place place, Index block_bytes) {
  const auto* const row =
      static_cast<const std::uint8_t*>(tensor->data) + tensor->byte_offset + place.in(tensor);
  Vector values;
  for (const std::uint8_t* block = row; block < row + tensor->shape[3]; block += block_bytes) {
    _Float16 scale = 0;
    std::memcpy(&scale, planted("first block's scale") ? row : block, sizeof scale);
    const bool interleaved = planted("nibbles are in the wrong order");
    const int centre = planted("nibbles are centred on 7") ? 7 : 8;
    for (int i = 0; i < 32; ++i) {
      const int nibble = (interleaved ? block[2 + i / 2] >> i % 2 * 4 : block[2 + i % 16] >> i / 16 * 4) & 15;
      values.push_back(
          static_cast<float>(scale) *
          static_cast<float>(block_bytes == 34 ? static_cast<std::int8_t>(block[2 + i]) : nibble - centre));
    }
  }
  return values;
}

inline Vector read_fp4(const DLTensor* tensor, Place place, Index block_size, const DLTensor* tensor_scale) {
  constexpr std::array magnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  const auto* const row =
      static_cast<const std::uint8_t*>(tensor->data) + tensor->byte_offset + place.in(tensor);
  Vector values;
  for (const std::uint8_t* block = row; block < row + tensor->shape[3]; block += 1 + block_size / 2) {
    float scale =
        block_size == 16 ? from_e4m3(*block) : (*block == 255 ? NAN : std::ldexp(1.0F, *block - 127));
    if (tensor_scale != nullptr && !planted("nvfp4 has no scale for the tensor"))
      scale *= load(tensor_scale, 0);
    for (int i = 0; i < block_size; ++i) {
      const int code =
          (block_size == 16 ? block[1 + i / 2] >> i % 2 * 4 : block[1 + i % 16] >> i / 16 * 4) & 15;
      const float magnitude =
          planted("FP4 codes are evenly spaced") ? (code & 7) * 6 / 7.0F : magnitudes[code & 7];
      values.push_back(scale * (code < 8 ? magnitude : -magnitude));
    }
  }
  return values;
}

/// By the matrix itself: its entry is negative where the row and the column share an odd number of bits.
inline Vector turned(const Vector& values, Index size) {
  if (size == 0) return values;
  Vector result(values.size());
  for (std::size_t row = 0; row < values.size(); ++row) {
    for (std::size_t column = 0, start = row - row % size; column < static_cast<std::size_t>(size); ++column)
      result[row] += std::popcount(row & column) % 2 == 0 ? values[start + column] : -values[start + column];
    result[row] /= std::sqrt(static_cast<float>(size));
  }
  return result;
}

inline DLTensor with_strides(DLTensor tensor, Index* strides) {
  tensor.strides = strides;
  return tensor;
}

inline void store(const DLTensor* tensor, Index at, const Vector& values) {
  for (std::size_t i = 0; i < values.size(); ++i, ++at) {
    if (tensor->dtype.bits == 32) {
      static_cast<float*>(tensor->data)[at] = values[i];
    } else if (tensor->dtype.code == kDLFloat) {
      static_cast<_Float16*>(tensor->data)[at] = static_cast<_Float16>(values[i]);
    } else {
      const auto bits = std::bit_cast<std::uint32_t>(std::isnan(values[i]) ? NAN : values[i]);
      static_cast<std::uint16_t*>(tensor->data)[at] =
          static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
  }
}

inline void write(const DLTensor* tensor, Place place, const Vector& values) {
  store(tensor, place.in(tensor), values);
}
