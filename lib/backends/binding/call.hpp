// One call from inside a PyTorch program, as sdpa_capture/routing/library.py packs it.
#pragma once

#include "backends/library_call.hpp"

namespace sdpa::binding {

struct PackedTensor {
  void* data;
  std::int64_t dtype;
  Extents shape, strides;
};

struct PackedExtra {
  std::int64_t role;  ///< From 0: mask, lse, grad_out, dq, dk, dv.
  PackedTensor tensor;
};

struct PackedCall {
  std::int64_t backend;
  std::int64_t gpu;  ///< Negative for the CPU.
  void* stream;
  std::int64_t threads;
  std::int64_t is_causal;
  double scale;  ///< NaN for the default.
  double dropout;
  std::uint64_t seed;
  void* row_statistics;    ///< Two numbers for each row, if a backward pass follows or this is one.
  std::int64_t key_dtype;  ///< Negative, unless K and V are to be read from `cache`.
  std::int64_t value_dtype, is_rotated;
  void* cache;
  std::int64_t extra_count;  ///< They follow this struct.
  PackedTensor q, k, v, out;

  DeviceId device() const { return gpu < 0 ? DeviceId{} : DeviceId{DeviceKind::cuda, static_cast<int>(gpu)}; }
  TensorView view(const PackedTensor& tensor) const {
    return {tensor.data, static_cast<DType>(tensor.dtype), tensor.shape, tensor.strides, device()};
  }
};

/// Throws Unsupported if the tensors do not fit together.
LibraryCall unpack(const PackedCall& packed);

}  // namespace sdpa::binding
