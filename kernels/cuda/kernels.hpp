// The CUDA kernels' entry points. Each queues its work on a stream of the current device, and returns.
#pragma once

#include <driver_types.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/common/params.hpp"

namespace sdpa::kernels::cuda {

/// Positions are 32-bit (offsets are not), so this bounds kv_len, seq_len * heads / kv_heads, heads, the
/// head sizes and top_k * top_k_block.
inline constexpr std::int64_t max_extent = std::int64_t{1} << 29;

inline constexpr int max_flash_forward_head = 576;
inline constexpr int max_flash_backward_head = 256;
inline constexpr int max_hopper_head = 256;
/// Beyond it a warp's registers cannot hold dK and dV.
inline constexpr int max_atomic_backward_head = 128;

/// For flash and efficient: the first with mma.m16n8k16 and cp.async.
inline constexpr int min_compute_capability = 80;
/// Code for sm_90a runs on no later GPU.
inline constexpr int hopper_compute_capability = 90;
/// The oldest that CUDA 13 compiles for.
inline constexpr int min_math_compute_capability = 75;

/// A call to CUDA or cuBLAS that did not succeed. The message says what was being done: "launching a kernel".
struct Failure : std::runtime_error {
  Failure(cudaError_t error, const std::string& doing) : std::runtime_error(doing), status(error) {}
  cudaError_t status;
};

/// What the choice of tiles and splits depends on.
struct Gpu {
  int multiprocessors = 0;
  int shared_bytes_per_multiprocessor = 0;
};

/// Workspaces are in bytes, 256-byte aligned and uninitialised; a size past 64 bits is given as INT64_MAX.
/// Nothing but `row_statistics` and `out` is carried from one call to another. `stream` is a cudaStream_t.
struct Kernel {
  std::function<std::int64_t(const Shape& shape, const Gpu& gpu)> forward_workspace;
  std::function<void(const ForwardParams& params, void* workspace, const Gpu& gpu, void* stream)> forward;
  std::function<std::int64_t(const Shape& shape)> backward_workspace;
  std::function<void(const BackwardParams& params, void* workspace, const Gpu& gpu, void* stream)> backward;
};

// None takes ggml's types. Only efficient and math take top_k, nvfp4, a type for V and kv_rotation.

/// float16 and bfloat16, with a cache of the same type or of 8 bits; no mask tensor; head sizes in multiples
/// of 8; rows aligned to 8 elements.
Kernel flash();
/// As flash, but with five products in the backward pass, whose dQ may differ from run to run.
Kernel flash_atomic();
/// Hopper's own kernels, with five products in the backward pass. float16, bfloat16 and FP8; of the options,
/// windows, ragged batches, sinks and the LSE; rows aligned to 16 bytes. `tiles` is empty for the default.
Kernel flash_hopper(const std::string& tiles);
/// What `tiles` may be for this shape, the default first: rows, keys and stages, as in "128x128x2".
std::vector<std::string> hopper_tile_names(const Shape& shape);
/// Anything but float64. A sequence's output has the same bits in any batch.
Kernel efficient();
/// Anything, given cuBLAS.
Kernel math();

/// Loads cuBLAS on the first call.
std::optional<std::string> why_cublas_is_missing();

}  // namespace sdpa::kernels::cuda
