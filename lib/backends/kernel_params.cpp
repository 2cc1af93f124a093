#include "backends/kernel_params.hpp"

#include <algorithm>

#include "core/dtype.hpp"

namespace sdpa {
namespace {

kernels::MaskType mask_type_of(DType dtype) {
  using enum kernels::MaskType;
  constexpr std::array types{float32, float16, bfloat16, float64, boolean};
  return types.at(static_cast<std::size_t>(dtype));
}

kernels::Rows rows_of(const TensorView& view, const TensorView& scale = {}) {
  return {view.data,       view.strides[0],        view.strides[1],
          view.strides[2], element_of(view.dtype), static_cast<const float*>(scale.data)};
}

kernels::Mask mask_of(const TensorView& view) {
  const auto stride = [&](std::size_t axis) { return view.shape[axis] == 1 ? 0 : view.strides[axis]; };
  return {view.data, stride(0), stride(1), stride(2), stride(3)};
}

kernels::Rows indices_of(const TensorView& view) {
  return {view.data, view.strides[0], view.shape[1] == 1 ? 0 : view.strides[1], view.strides[2]};
}

std::int64_t window_side(std::optional<std::int64_t> side) {
  return std::min(side.value_or(kernels::unbounded), kernels::unbounded);
}

/// A cap beyond these bounds acts as one at them does, but would be zero or infinite in float32.
double softcap_of(const Problem& problem) {
  if (!problem.softcap) return 0;
  return problem.dtype == DType::float64 ? *problem.softcap : std::clamp(*problem.softcap, 1e-30, 1e30);
}

}  // namespace

kernels::Element element_of(DType dtype) {
  using enum kernels::Element;
  constexpr std::array floating{float32, float16, bfloat16, float64};
  constexpr std::array quantised{float8_e4m3, float8_e5m2, int8, q8_0, q4_0, mxfp4, nvfp4};
  const auto index = static_cast<std::size_t>(dtype);
  return is_quantised(dtype) ? quantised.at(index - static_cast<std::size_t>(DType::float8_e4m3))
                             : floating.at(index);
}

kernels::Shape kernel_shape(const Problem& problem) {
  const bool ends_at_centre = problem.causal != Causal::none && problem.prefix_len == 0;
  kernels::Shape shape{.element = element_of(problem.source_dtype()),
                       .query_element = element_of(problem.dtype),
                       .cache_element = element_of(problem.cache_dtype()),
                       .value_element = element_of(problem.value_dtype()),
                       .mask = problem.mask ? mask_type_of(problem.mask->dtype) : kernels::MaskType::none,
                       .batch = problem.batch,
                       .heads = problem.heads,
                       .kv_heads = problem.kv_heads,
                       .seq_len = problem.seq_len,
                       .kv_len = problem.kv_len,
                       .head_dim = problem.head_dim,
                       .value_dim = problem.value_dim,
                       .total_queries = problem.total_queries(),
                       .total_keys = problem.total_keys(),
                       .page_size = problem.page_size.value_or(0),
                       .page_count = problem.page_count(),
                       .window_left = window_side(problem.window_left),
                       .window_right = ends_at_centre ? 0 : window_side(problem.window_right),
                       .documents = problem.documents ? std::ssize(problem.documents->lengths) : 0,
                       .sparse_block = problem.block_sparsity ? problem.block_sparsity->block : 0,
                       .key_rotation = problem.key_rotation(),
                       .value_rotation = problem.value_rotation(),
                       .centre_top_left = problem.causal == Causal::top_left,
                       .ragged = problem.ragged.has_value(),
                       .scale = problem.effective_scale(),
                       .softcap = softcap_of(problem)};
  static_cast<kernels::PlainOptions&>(shape) = problem;
  shape.prefix_len = std::min(shape.prefix_len, kernels::unbounded);
  shape.chunk_size = std::min(shape.chunk_size, kernels::unbounded);
  return shape;
}

kernels::BackwardParams kernel_params(const kernels::Shape& shape, const Tensors& tensors,
                                      void* row_statistics) {
  return {.forward = {.shape = shape,
                      .q = rows_of(tensors.q, tensors.q_scale),
                      .k = rows_of(tensors.k, tensors.k_scale),
                      .v = rows_of(tensors.v, tensors.v_scale),
                      .out = rows_of(tensors.out),
                      .mask = mask_of(tensors.mask),
                      .alibi_slopes = static_cast<const float*>(tensors.alibi_slopes.data),
                      .sinks = static_cast<const float*>(tensors.sinks.data),
                      .q_offsets = static_cast<const std::int32_t*>(tensors.q_offsets.data),
                      .kv_offsets = static_cast<const std::int32_t*>(tensors.kv_offsets.data),
                      .block_table = static_cast<const std::int32_t*>(tensors.block_table.data),
                      .block_table_stride = tensors.block_table.strides[2],
                      .row_statistics = row_statistics,
                      .document_offsets = static_cast<const std::int32_t*>(tensors.document_offsets.data),
                      .block_mask = static_cast<const std::uint8_t*>(tensors.block_mask.data),
                      .lse = {tensors.lse.data, tensors.lse.strides[1], tensors.lse.strides[2], 1},
                      .key_indices = indices_of(tensors.key_indices)},
          .grad_out = rows_of(tensors.grad_out),
          .dq = rows_of(tensors.dq),
          .dk = rows_of(tensors.dk),
          .dv = rows_of(tensors.dv)};
}

}  // namespace sdpa
