// Tensors as the library sees them: a view of memory that the caller owns.
#pragma once

#include <array>
#include <cstdint>

namespace sdpa {

/// `boolean` (one byte) is for masks, and `int32` for offsets, block tables and key indices.
/// The types from `float8_e4m3` on are quantised. The FP8 types and `int8` go with a scale for the tensor.
/// `q8_0`, `q4_0` and `mxfp4` are ggml's blocks of 32 elements along the head. `nvfp4` has blocks of 16, and
/// a scale for the tensor too. Shapes and strides still count elements.
enum class DType : std::uint8_t {
  float32,
  float16,
  bfloat16,
  float64,
  boolean,
  int32,
  float8_e4m3,
  float8_e5m2,
  int8,
  q8_0,
  q4_0,
  mxfp4,
  nvfp4
};

enum class DeviceKind : std::uint8_t { cpu, cuda };

struct DeviceId {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;

  bool operator==(const DeviceId&) const = default;
};

/// Which corner of the score matrix the causal diagonal starts from. They differ only for unequal lengths.
enum class Causal : std::uint8_t { none, top_left, bottom_right };

using Extents = std::array<std::int64_t, 4>;

/// Always four dimensions, (batch, heads, length, dim); a tensor with fewer has leading ones.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::float32;
  Extents shape{};
  Extents strides{};  ///< In elements.
  DeviceId device{};

  static TensorView contiguous(void* data, DType dtype, const Extents& shape, DeviceId device = {}) {
    return {data, dtype, shape, {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1}, device};
  }

  /// False for an optional tensor that was not given.
  explicit operator bool() const { return data != nullptr; }
};

}  // namespace sdpa
