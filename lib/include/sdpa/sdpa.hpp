// Scaled dot-product attention, with a choice of backend.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sdpa/tensor.hpp"

#pragma GCC visibility push(default)
namespace sdpa {

enum class Backend : std::uint8_t { flash, efficient, math };

std::string_view name_of(Backend backend);

/// Every tensor is on the device of `q`. A row that sees no key gives zeros. K and V may each have a
/// half or a quantised type of its own, and V may be a view of the first columns of K.
struct Options {
  Causal causal = Causal::none;
  std::optional<double> scale{};  ///< 1 / sqrt(head_dim) if absent.
  /// Boolean attends where true; a floating type is added to the scores. Dimensions of size 1 are broadcast.
  TensorView mask{};
  /// Keys c - left to c + right; c is the query's index under Causal::top_left, else that + kv_len - seq_len.
  std::optional<std::int64_t> window_left{};
  std::optional<std::int64_t> window_right{};
  std::optional<double> softcap{};  ///< cap * tanh(score / cap), after scaling and before masks and biases.
  TensorView alibi_slopes{};        ///< float32 (1, 1, 1, heads): adds -slope * |c - key|.
  TensorView sinks{};               ///< float32 (1, 1, 1, heads): a logit that joins the denominator only.
  double dropout = 0;
  std::uint64_t dropout_seed = 0;
  /// A ragged batch: the lengths of the sequences that are packed along the length of tensors with batch 1.
  std::vector<std::int64_t> seq_lens{};
  std::vector<std::int64_t> kv_lens{};  ///< `seq_lens` if empty.
  /// Paged K and V, shaped (pages, kv_heads, page_size, dim): int32 (1, 1, batch, pages of a sequence).
  TensorView block_table{};
  std::optional<std::int64_t> paged_kv_len{};  ///< Unless ragged; all of the table's pages if absent.
  void* stream = nullptr;  ///< A cudaStream_t. A call waits for it only to upload ragged or document offsets.
  /// float32 (1, 1, 1, 1): what the elements of an FP8, int8 or nvfp4 tensor are multiplied by. With an FP8
  /// q, out is bfloat16.
  TensorView q_scale{}, k_scale{}, v_scale{};
  /// Lengths that add up to seq_len, which equals kv_len: a query sees only its own document.
  std::vector<std::int64_t> documents{};
  std::int64_t prefix_len = 0;               ///< Keys that the causal mask hides from no query.
  std::optional<std::int64_t> chunk_size{};  ///< A query sees only the keys in the chunk that c is in.
  /// Boolean (1, heads, blocks of queries, blocks of keys), contiguous; true attends. It needs `block_size`.
  TensorView block_mask{};
  std::optional<std::int64_t> block_size{};
  /// Written, if given: float32 (1, batch, heads, seq_len), the natural logarithm of each row's denominator.
  TensorView lse{};
  /// int32 (batch, 1 or kv_heads, seq_len, top_k): a query sees only the keys that these name. They are in
  /// any order and never repeated, and -1 is padding. They are checked only on the CPU.
  TensorView key_indices{};
  std::int64_t top_k_block = 1;  ///< Index i names so many keys, from key i * top_k_block.
  /// K and V are stored turned by Hadamard matrices, as docs/caches.md defines them. q and out are not.
  bool kv_rotation = false;
};

struct Gradients {
  TensorView grad_out;  ///< Read.
  TensorView dq, dk, dv;
};

/// Every enabled backend refused. The message has each one's reasons.
struct NoBackendError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Runs the first enabled backend that accepts the inputs, and returns which that was.
/// Throws std::invalid_argument if the tensors do not fit together, and NoBackendError if none accepts.
Backend scaled_dot_product_attention(const TensorView& q, const TensorView& k, const TensorView& v,
                                     const TensorView& out, const Options& options = {});

/// The forward pass and then the backward pass. Sequences must not share pages.
Backend scaled_dot_product_attention(const TensorView& q, const TensorView& k, const TensorView& v,
                                     const TensorView& out, const Gradients& gradients,
                                     const Options& options);

/// Whether a backend accepts some inputs: true if there is no reason against it.
struct Usability {
  std::vector<std::string> reasons;

  explicit operator bool() const { return reasons.empty(); }
};

/// Judges the inputs alone, whether or not the backend is enabled.
Usability can_use(Backend backend, const TensorView& q, const TensorView& k, const TensorView& v,
                  const TensorView& out, const Options& options = {});

// The switches and the order belong to the calling thread. All start enabled, as flash, efficient, math.
void enable_flash(bool enabled);
void enable_efficient(bool enabled);
void enable_math(bool enabled);
bool is_enabled(Backend backend);
/// All three, enabled or not.
std::vector<Backend> priority_order();

/// Enables just the given backends until it is destroyed, and then restores the switches and the order.
/// `set_priority` also puts them first, in the order given. An empty list throws std::invalid_argument.
class [[nodiscard]] KernelScope {
 public:
  explicit KernelScope(Backend backend, bool set_priority = false);
  explicit KernelScope(std::initializer_list<Backend> backends, bool set_priority = false);
  explicit KernelScope(const std::vector<Backend>& backends, bool set_priority = false);
  ~KernelScope();
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

 private:
  std::array<bool, 3> enabled_;
  std::array<Backend, 3> order_;
};

/// The threads of the CPU backends, for the whole process. The default is one for each usable core.
void set_thread_count(int threads);

}  // namespace sdpa
#pragma GCC visibility pop
