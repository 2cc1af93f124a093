#include "core/validate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/dtype.hpp"
#include "core/layer.hpp"

namespace sdpa {
namespace {

using Fault = std::optional<std::string>;

Fault find_size_fault(const Problem& problem) {
  if (problem.ragged) {
    for (const auto* lengths : {&problem.ragged->seq_lens, &problem.ragged->kv_lens}) {
      double total = 0;
      for (const std::int64_t length : *lengths) total += length < 0 ? INFINITY : static_cast<double>(length);
      if (total < 1 || total > INT32_MAX) {
        return fmt::format("ragged lengths must be 0 or more, and add up to between 1 and {}", INT32_MAX);
      }
    }
  }
  const std::initializer_list<std::pair<const char*, std::int64_t>> sizes{
      {"batch", problem.batch},         {"heads", problem.heads},
      {"kv_heads", problem.kv_heads},   {"seq_len", problem.seq_len},
      {"kv_len", problem.kv_len},       {"head_dim", problem.head_dim},
      {"value_dim", problem.value_dim}, {"page_size", problem.page_size.value_or(1)}};
  for (const auto& [name, size] : sizes) {
    if (size < 1) return fmt::format("{} is {}; it must be 1 or more", name, size);
  }
  if (problem.heads % problem.kv_heads != 0) {
    return fmt::format("heads ({}) must be a multiple of kv_heads ({})", problem.heads, problem.kv_heads);
  }

  const auto real = [](std::int64_t size) { return static_cast<double>(size); };
  const double keys = real(problem.kv_len) + real(problem.page_size.value_or(0));
  const double rows = real(problem.batch) * real(problem.heads);
  const auto too_many = [](std::string_view what, double count, int power) {
    return fmt::format(
        "{} would have {:.3g} elements; past 2^{} ({:.3g}), sizes in bytes may overflow the limit of 64 bits",
        what, count, power, std::exp2(power));
  };
  // 2^56 leaves room for the element's size and for adding up a few tensors.
  const double elements =
      rows * std::max(real(problem.seq_len), keys) * real(std::max(problem.head_dim, problem.value_dim));
  if (elements > 0x1p56) return too_many("a tensor", elements, 56);
  const double scores = rows * real(problem.seq_len) * real(problem.kv_len);
  if (scores > 0x1p59) return too_many("the scores", scores, 59);
  if (problem.page_size && problem.page_count() > INT32_MAX) {
    return fmt::format("there are {} pages; the limit is {}", problem.page_count(), INT32_MAX);
  }
  return std::nullopt;
}

Fault find_mask_fault(const Problem& problem) {
  if (!problem.mask) return std::nullopt;
  if (const DType dtype = problem.mask->dtype; dtype != DType::boolean && !is_floating(dtype))
    return fmt::format("the mask is {}; accepted: bool or a floating type", name_of(dtype));
  const Extents scores{problem.batch, problem.heads, problem.seq_len, problem.kv_len};
  for (std::size_t axis = 0; axis < 4; ++axis) {
    if (problem.mask->shape[axis] == 1 || problem.mask->shape[axis] == scores[axis]) continue;
    return fmt::format("the mask has shape {}, which does not broadcast to {}", problem.mask->shape, scores);
  }
  return std::nullopt;
}

Fault find_option_fault(const Problem& problem) {
  if (!is_floating(problem.source_dtype()))
    return fmt::format("the dtype is {}, not a floating type", name_of(problem.dtype));
  if (!std::isfinite(problem.scale.value_or(1)))
    return fmt::format("scale is {}; it must be finite", *problem.scale);
  if (problem.window_left.value_or(0) < 0 || problem.window_right.value_or(0) < 0) {
    return "window_left and window_right must be 0 or more; leave one out for no bound";
  }
  if (const double cap = problem.softcap.value_or(1); !(cap > 0 && std::isfinite(cap))) {
    return fmt::format("softcap is {}; it must be positive and finite", cap);
  }
  if (!(problem.dropout >= 0 && problem.dropout < 1)) {
    return fmt::format("dropout is {}; it must be from 0 up to, but not including, 1", problem.dropout);
  }
  if (problem.bias_grad && !problem.has_backward())
    return "bias_grad asks for gradients, so pass must be backward or forward_backward";
  if (problem.bias_grad && !problem.has_additive_mask() && !problem.sinks)
    return "bias_grad asks for the gradients of an additive mask and of sinks, and the case has neither";
  return std::nullopt;
}

Fault find_rotation_fault(const Problem& problem) {
  if (!problem.kv_rotation) return std::nullopt;
  if (problem.key_rotation() == 1 || problem.value_rotation() == 1) {
    return fmt::format(
        "kv_rotation turns runs of 2, 4, 8 or more columns, so head_dim ({}) and value_dim ({}) must be even",
        problem.head_dim, problem.value_dim);
  }
  if (problem.has_backward() || problem.dropout > 0)
    return "kv_rotation is for the cache of inference; pass must be forward, with no dropout";
  if (is_quantised(problem.dtype))
    return "kv_rotation has the kernel turn q, which FP8 could not then hold; set kv_dtype and not dtype to "
           "FP8";
  return std::nullopt;
}

Fault find_cache_fault(const Problem& problem) {
  for (const auto& [tensors, dtype, field, size] :
       {std::tuple{problem.v_dtype ? "k is" : "k and v are", problem.cache_dtype(), "head_dim",
                   problem.head_dim},
        {"v is", problem.value_dtype(), "value_dim", problem.value_dim}}) {
    const DTypeTraits& cache = traits_of(dtype);
    if (dtype != problem.dtype && std::ranges::count(cache_dtypes, dtype) == 0)
      return fmt::format("{} {} and q is {}; only a half or a quantised type may differ from q's", tensors,
                         cache.name, name_of(problem.dtype));
    if (size % cache.block != 0)
      return fmt::format("{} is {}; {} has blocks of {}, so it must be a multiple of that", field, size,
                         cache.name, cache.block);
  }
  if (problem.is_quantised() && problem.has_backward()) {
    return fmt::format("{} is {}, and no gradient goes through quantising; pass must be forward",
                       problem.kv_dtype ? "kv_dtype" : (problem.v_dtype ? "v_dtype" : "dtype"),
                       name_of(problem.kv_dtype ? problem.cache_dtype() : problem.value_dtype()));
  }
  if (problem.shared_kv && problem.v_dtype)
    return "shared_kv makes V the first columns of K, so it cannot have a v_dtype of its own";
  if (problem.shared_kv && problem.value_dim > problem.head_dim) {
    return fmt::format(
        "shared_kv makes V the first columns of K, so value_dim ({}) cannot exceed head_dim ({})",
        problem.value_dim, problem.head_dim);
  }
  return std::nullopt;
}

Fault find_selection_fault(const Problem& problem) {
  if (problem.top_k == 0) {
    if (problem.top_k_block == 1 && !problem.top_k_per_head) return std::nullopt;
    return fmt::format("{} is about the indices of top_k, and there are none; set top_k",
                       problem.top_k_per_head ? "top_k_per_head" : "top_k_block");
  }
  constexpr std::int64_t most = 1 << 26;
  for (const auto& [name, size] : {std::pair{"top_k", problem.top_k}, {"top_k_block", problem.top_k_block}}) {
    if (size < 1 || size > most) return fmt::format("{} is {}; it must be from 1 to {}", name, size, most);
  }
  if (static_cast<double>(problem.total_queries() * problem.index_heads()) *
          static_cast<double>(problem.top_k) >
      0x1p56)
    return "key_indices would have more than 2^56 elements";
  if (problem.block_sparsity)
    return "top_k and block_sparsity are two ways to pick keys; set one. top_k_block picks them in blocks";
  return std::nullopt;
}

Fault find_structure_fault(const Problem& problem) {
  if (problem.prefix_len < 0 || problem.chunk_size < 0) return "prefix_len and chunk_size cannot be negative";
  if (!problem.has_structured_mask() && problem.top_k == 0) return std::nullopt;
  if (problem.prefix_len > 0 && problem.causal == Causal::none)
    return "prefix_len widens a causal mask, and without one every key is seen already; set causal";
  if (problem.ragged && (problem.documents || problem.block_sparsity)) {
    return fmt::format("{} is one pattern for the whole batch, so the batch cannot be ragged",
                       problem.documents ? "documents" : "block_sparsity");
  }
  // The work is counted query by query, and block by block.
  constexpr std::int64_t longest = 1 << 26;
  constexpr double most_blocks = 1 << 28;
  if (const std::int64_t queries = problem.ragged ? problem.total_queries() : problem.seq_len;
      std::max(queries, problem.kv_len) > longest) {
    return fmt::format("a length is {}; with a structured mask or top_k the limit is {}",
                       std::max(queries, problem.kv_len), longest);
  }
  if (problem.documents) {
    const std::vector<std::int64_t>& lengths = problem.documents->lengths;
    if (std::ranges::any_of(lengths, [](std::int64_t length) { return length < 1 || length > longest; }))
      return fmt::format("each of the documents must have a length from 1 to {}", longest);
    if (problem.seq_len != problem.kv_len)
      return fmt::format("documents need equal lengths, and seq_len is {} and kv_len {}", problem.seq_len,
                         problem.kv_len);
    if (const std::int64_t total = std::reduce(lengths.begin(), lengths.end()); total != problem.seq_len)
      return fmt::format("the documents add up to {}, and seq_len is {}; they must be equal", total,
                         problem.seq_len);
  }
  if (const auto& sparsity = problem.block_sparsity) {
    if (sparsity->block < 1 || sparsity->block > INT32_MAX)
      return fmt::format("the block size is {}; it must be from 1 to {}", sparsity->block, INT32_MAX);
    const double blocks =
        static_cast<double>(problem.heads) *
        static_cast<double>(sparsity->blocks_in(problem.seq_len) * sparsity->blocks_in(problem.kv_len));
    if (blocks > most_blocks)
      return fmt::format("block_sparsity would have {:.3g} blocks; the limit is 2^28, so use a larger block",
                         blocks);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_fault(const Problem& problem) {
  for (const auto find :
       {find_size_fault, find_layer_fault, find_mask_fault, find_option_fault, find_rotation_fault,
        find_cache_fault, find_selection_fault, find_structure_fault}) {
    if (Fault fault = find(problem)) return fault;
  }
  return std::nullopt;
}

}  // namespace sdpa
