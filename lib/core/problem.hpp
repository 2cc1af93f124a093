// What is to be computed: shapes and options, never data.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/common/plain_options.hpp"
#include "sdpa/tensor.hpp"

namespace sdpa {

/// The order of dimensions in memory. A TensorView's shape is (batch, heads, length, dim) in both.
enum class Layout : std::uint8_t { bhsd, bshd };

/// How the inputs lie in the device's memory. The outputs are always packed.
enum class View : std::uint8_t { packed, fused, offset, strided, mixed, far };

enum class Pass : std::uint8_t { forward, backward, forward_backward };

struct MaskShape {
  DType dtype = DType::boolean;  ///< Boolean attends where true; a floating type is added to the scores.
  Extents shape{};               ///< (batch, heads, seq_len, kv_len), with 1 where it is broadcast.

  bool operator==(const MaskShape&) const = default;
};

struct Ragged {
  std::vector<std::int64_t> seq_lens;
  std::vector<std::int64_t> kv_lens;

  bool operator==(const Ragged&) const = default;
};

struct Documents {
  std::vector<std::int64_t> lengths;

  bool operator==(const Documents&) const = default;
};

struct BlockSparsity {
  std::int64_t block = 1;  ///< Queries, and keys, along a block's side.
  double keep = 1;

  bool operator==(const BlockSparsity&) const = default;
  std::int64_t blocks_in(std::int64_t length) const { return (length - 1) / block + 1; }
};

/// Over all heads, and over all KV heads.
struct VisibleWork {
  double pairs = 0;
  double keys = 0;

  bool operator==(const VisibleWork&) const = default;
};

struct Problem : kernels::PlainOptions {
  std::int64_t batch = 1;  ///< In a ragged batch, the number of sequences.
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t seq_len = 1;  ///< In a ragged batch, the longest. So is kv_len.
  std::int64_t kv_len = 1;
  std::int64_t head_dim = 1;
  std::int64_t value_dim = 1;
  DType dtype = DType::float32;
  Causal causal = Causal::none;
  std::optional<double> scale;
  std::optional<MaskShape> mask;
  Layout layout = Layout::bhsd;
  Pass pass = Pass::forward;
  std::optional<std::int64_t> window_left;
  std::optional<std::int64_t> window_right;
  std::optional<double> softcap;
  std::optional<Ragged> ragged;
  std::optional<std::int64_t> page_size;
  /// The cache's pages beyond those that the batch fills; negative if a library caller shares some.
  std::int64_t spare_pages = 0;
  /// False when a library caller's addresses or strides are not all multiples of 16 bytes.
  bool aligned = true;
  std::optional<DType> kv_dtype;  ///< Only where it differs from `dtype`.
  std::optional<DType> v_dtype;   ///< Only where it differs from K's.
  std::optional<Documents> documents;
  std::optional<BlockSparsity> block_sparsity;
  View view = View::packed;
  bool bias_grad = false;  ///< The backward pass also gives the gradients of an additive mask and the sinks.
  std::optional<std::int64_t> embed_dim;       ///< It makes the problem a whole layer; see core/layer.hpp.
  std::optional<VisibleWork> work_under_mask;  ///< Where `mask` is that of the user's function.

  bool operator==(const Problem&) const = default;

  double effective_scale() const;
  /// Of K, and of V too unless that has its own.
  DType cache_dtype() const { return kv_dtype.value_or(dtype); }
  DType value_dtype() const { return v_dtype.value_or(cache_dtype()); }
  /// The size of the Hadamard matrix that turns q and K, and of that for V and the output. 1 turns nothing.
  std::int64_t key_rotation() const;
  std::int64_t value_rotation() const;
  /// Of the output, and of the inputs before any is quantised.
  DType source_dtype() const { return dtype == DType::float8_e4m3 ? DType::bfloat16 : dtype; }
  /// Whether any input is stored otherwise than as its source values.
  bool is_quantised() const { return kv_dtype || v_dtype || kv_rotation || dtype != source_dtype(); }
  /// The same problem on the source values.
  Problem unquantised() const;
  bool has_structured_mask() const { return documents || prefix_len > 0 || chunk_size > 0 || block_sparsity; }
  bool has_backward() const { return pass != Pass::forward; }
  bool has_additive_mask() const { return mask && mask->dtype != DType::boolean; }
  std::int64_t seq_len_of(std::int64_t entry) const { return ragged ? ragged->seq_lens[entry] : seq_len; }
  std::int64_t kv_len_of(std::int64_t entry) const { return ragged ? ragged->kv_lens[entry] : kv_len; }
  /// The heads of Tensors::key_indices.
  std::int64_t index_heads() const { return top_k_per_head ? kv_heads : 1; }
  /// The most keys that top_k lets a query see.
  std::int64_t most_selected() const { return top_k > 0 ? top_k * top_k_block : INT64_MAX; }
  /// Summed over the batch, for one head.
  std::int64_t total_queries() const;
  std::int64_t total_keys() const;
  /// The pages of K and of V.
  std::int64_t page_count() const;
};

}  // namespace sdpa
