#include "core/layer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/case_fields.hpp"
#include "core/dtype.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

constexpr std::string_view layer_options =
    "embed_dim pass causal scale mask distribution window_left window_right softcap alibi sinks documents "
    "prefix_len chunk_size block_sparsity";

}  // namespace

Problem attention_of(const Problem& layer) {
  Problem attention = layer;
  attention.embed_dim.reset();
  attention.layout = Layout::bshd;
  return attention;
}

std::vector<TensorSpec> layer_specs(const Problem& layer) {
  const std::int64_t width = layer.embed_dim.value();
  const TensorView tokens =
      TensorView::contiguous(nullptr, layer.dtype, {1, layer.batch, layer.seq_len, width});
  const auto weight = [&](std::int64_t outputs, std::int64_t inputs) {
    return TensorView::contiguous(nullptr, layer.dtype, {1, 1, outputs, inputs});
  };
  const TensorView q = weight(layer.heads * layer.head_dim, width);
  const TensorView k = weight(layer.kv_heads * layer.head_dim, width);
  const TensorView v = weight(layer.kv_heads * layer.value_dim, width);
  const TensorView out = weight(width, layer.heads * layer.value_dim);

  std::vector<TensorSpec> specs{{"x", &Tensors::x, tokens, 3, false},
                                {"w_q", &Tensors::w_q, q, 2, false},
                                {"w_k", &Tensors::w_k, k, 2, false},
                                {"w_v", &Tensors::w_v, v, 2, false},
                                {"w_out", &Tensors::w_out, out, 2, false}};
  constexpr std::array between_projections{&Tensors::q, &Tensors::k, &Tensors::v, &Tensors::grad_out};
  for (const TensorSpec& spec : tensor_specs(attention_of(layer))) {
    if (!spec.is_output && std::ranges::count(between_projections, spec.member) == 0) specs.push_back(spec);
  }
  if (layer.has_backward()) specs.push_back({"grad_out", &Tensors::grad_out, tokens, 3, false});
  specs.push_back({"out", &Tensors::out, tokens, 3, true});
  if (layer.has_backward()) specs.push_back({"dx", &Tensors::dx, tokens, 3, true});
  return specs;
}

bool is_weight(TensorView Tensors::* member) {
  return member == &Tensors::w_q || member == &Tensors::w_k || member == &Tensors::w_v ||
         member == &Tensors::w_out;
}

double weight_count(const Problem& layer) {
  const auto real = [](std::int64_t size) { return static_cast<double>(size); };
  return real(layer.embed_dim.value_or(0)) * (real(layer.heads) + real(layer.kv_heads)) *
         (real(layer.head_dim) + real(layer.value_dim));
}

std::optional<std::string> find_layer_fault(const Problem& problem) {
  if (!problem.embed_dim) return std::nullopt;
  if (!is_floating(problem.dtype))
    return fmt::format("embed_dim makes a layer, which cannot be in {}", name_of(problem.dtype));
  if (problem.seq_len != problem.kv_len) {
    return fmt::format(
        "embed_dim makes a layer, whose tokens attend to each other, so kv_len ({}) must be seq_len ({})",
        problem.kv_len, problem.seq_len);
  }
  static const std::vector<std::string> allowed = split(layer_options, ' ');
  for (const CaseField& field : case_fields()) {
    if (is_set(field, {.problem = problem}) && std::ranges::count(allowed, field.name) == 0)
      return fmt::format("embed_dim makes a layer, which has no {}", field.name);
  }
  // cuBLAS counts in 32 bits.
  const auto real = [](std::int64_t size) { return static_cast<double>(size); };
  const double longest =
      std::max({real(*problem.embed_dim), real(problem.batch) * real(problem.seq_len),
                real(problem.heads) * real(std::max(problem.head_dim, problem.value_dim))});
  if (longest > 1 << 27)
    return fmt::format("a projection would have a side of {:.3g}; the limit is 2^27", longest);
  return std::nullopt;
}

}  // namespace sdpa
