// What a kernel is given, on any device: plain structs that can be passed to a GPU by value.
#pragma once

#include <cstdint>

#include "kernels/common/plain_options.hpp"

#ifdef __CUDACC__
#define SDPA_HOST_DEVICE __host__ __device__
#else
#define SDPA_HOST_DEVICE
#endif

namespace sdpa::kernels {

/// The last four lie in blocks. Their rows and strides are whole blocks, though counted in elements.
enum class Element : std::uint8_t {
  float32,
  float16,
  bfloat16,
  float64,
  float8_e4m3,
  float8_e5m2,
  int8,
  q8_0,
  q4_0,
  mxfp4,
  nvfp4
};

/// A boolean mask is one byte an entry, and non-zero attends. The others are added to the scores.
enum class MaskType : std::uint8_t { none, boolean, float32, float16, bfloat16, float64 };

/// A window side that hides nothing. Small enough that adding a length to it cannot overflow.
inline constexpr std::int64_t unbounded = std::int64_t{1} << 61;

/// Everything about a call but its addresses. Workspace sizes depend on this alone.
///
/// With c the query's centre key (see visibility.hpp), a score is
///   softcap(scale * q.k) - slope * |c - j| + mask
/// and a row that sees no key gives zeros and zero gradients.
struct Shape : PlainOptions {
  Element element = Element::float32;  ///< Of the output. The next three differ only in a forward pass.
  Element query_element = element;
  Element cache_element = element;  ///< Of K.
  Element value_element = cache_element;
  MaskType mask = MaskType::none;
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t seq_len = 1;  ///< The longest, in a ragged batch. So is kv_len.
  std::int64_t kv_len = 1;
  std::int64_t head_dim = 1;
  std::int64_t value_dim = 1;
  std::int64_t total_queries = 1;  ///< Summed over the batch, for one head.
  std::int64_t total_keys = 1;
  std::int64_t page_size = 0;  ///< Zero unless K and V are paged.
  std::int64_t page_count = 0;
  std::int64_t window_left = unbounded;
  /// Zero under a causal mask. A prefix implies that mask, and leaves this as the case has it.
  std::int64_t window_right = unbounded;
  std::int64_t documents = 0;     ///< How many; zero is off.
  std::int64_t sparse_block = 0;  ///< The side of a block of the block mask; zero is off.
  /// Under kv_rotation, the sizes of the Hadamard matrices for q and K, and for V and the output.
  std::int64_t key_rotation = 1;
  std::int64_t value_rotation = 1;
  bool centre_top_left = false;
  bool ragged = false;
  double scale = 1;    ///< Any finite number, zero and negative included.
  double softcap = 0;  ///< Zero is off. Otherwise from 1e-30 to 1e30, except in float64.
};

/// Rows of contiguous elements, aligned only to the element. Strides are in elements, and may be zero in
/// inputs. `batch_stride` steps over pages in a paged tensor, and is unused in a packed (ragged) one.
struct Rows {
  void* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t row_stride = 0;
  Element element = Element::float32;
  const float* scale = nullptr;  ///< If given, what each element is multiplied by. It is on the device.
};

/// Indexed by positions within a sequence. A broadcast dimension has stride zero.
struct Mask {
  const void* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t key_stride = 0;
};

struct ForwardParams {
  Shape shape;
  Rows q, k, v, out;
  Mask mask;
  const float* alibi_slopes = nullptr;  ///< One for each query head.
  const float* sinks = nullptr;         ///< One logit for each query head, in the denominator only.
  /// Ragged: batch + 1 running totals. Paged keys take only their lengths from kv_offsets.
  const std::int32_t* q_offsets = nullptr;
  const std::int32_t* kv_offsets = nullptr;
  const std::int32_t* block_table = nullptr;  ///< Paged: for each sequence, its pages in order.
  std::int64_t block_table_stride = 0;
  /// Null unless a backward pass follows. Holds two accumulators (float; double for float64) for each of
  /// heads * total_queries rows, laid out as the kernel likes. Two, because the maximum plus the log of the
  /// sum loses the sum when a mask value is huge.
  void* row_statistics = nullptr;
  const std::int32_t* document_offsets = nullptr;  ///< documents + 1 running totals.
  /// (heads, blocks of queries, blocks of keys), dense, for every sequence; non-zero attends.
  const std::uint8_t* block_mask = nullptr;
  /// Under return_lse, rows of one float: the log of the denominator, the sink included, or minus infinity.
  Rows lse;
  /// Under top_k, rows of int32, one for each query and KV head. They are in no order, and -1 is padding.
  Rows key_indices;
};

/// `forward` is as the forward pass left it. The gradients are overwritten whole: unused page slots get
/// zeros.
struct BackwardParams {
  ForwardParams forward;
  Rows grad_out, dq, dk, dv;
};

}  // namespace sdpa::kernels
