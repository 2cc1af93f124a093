#include "core/tensors.hpp"

#include "core/dtype.hpp"
#include "core/layer.hpp"

namespace sdpa {

std::vector<TensorSpec> tensor_specs(const Problem& problem) {
  if (problem.embed_dim) return layer_specs(problem);
  const auto rows = [&](DType dtype, std::int64_t batch, std::int64_t heads, std::int64_t length,
                        std::int64_t dim) {
    TensorView view = TensorView::contiguous(nullptr, dtype, {batch, heads, length, dim});
    if (problem.layout == Layout::bshd) view.strides = {length * heads * dim, dim, heads * dim, 1};
    return view;
  };
  const auto queries = [&](std::int64_t dim, DType dtype) {
    return problem.ragged ? rows(dtype, 1, problem.heads, problem.total_queries(), dim)
                          : rows(dtype, problem.batch, problem.heads, problem.seq_len, dim);
  };
  const auto keys = [&](std::int64_t dim, DType cache) {
    if (problem.page_size)
      return rows(cache, problem.page_count(), problem.kv_heads, *problem.page_size, dim);
    return problem.ragged ? rows(cache, 1, problem.kv_heads, problem.total_keys(), dim)
                          : rows(cache, problem.batch, problem.kv_heads, problem.kv_len, dim);
  };
  const auto table = [](DType dtype, std::int64_t height, std::int64_t width) {
    return TensorView::contiguous(nullptr, dtype, {1, 1, height, width});
  };

  std::vector<TensorSpec> specs;
  specs.reserve(24);  // Without it, GCC 14 warns of an overflow that cannot happen.
  const auto input = [&](std::string_view name, TensorView Tensors::* member, const TensorView& view,
                         int rank) { specs.push_back({name, member, view, rank, false}); };
  input("q", &Tensors::q, queries(problem.head_dim, problem.dtype), 4);
  input("k", &Tensors::k, keys(problem.head_dim, problem.cache_dtype()), 4);
  input("v", &Tensors::v, keys(problem.value_dim, problem.value_dtype()), 4);
  if (problem.shared_kv) {
    specs.back().view.strides = keys(problem.head_dim, problem.cache_dtype()).strides;
    specs.back().lies_in_k = true;
  }
  if (has_scale(problem.dtype)) input("q_scale", &Tensors::q_scale, table(DType::float32, 1, 1), 0);
  if (has_scale(problem.cache_dtype())) input("k_scale", &Tensors::k_scale, table(DType::float32, 1, 1), 0);
  if (has_scale(problem.value_dtype())) input("v_scale", &Tensors::v_scale, table(DType::float32, 1, 1), 0);
  if (problem.mask) {
    input("mask", &Tensors::mask, TensorView::contiguous(nullptr, problem.mask->dtype, problem.mask->shape),
          4);
  }
  if (problem.alibi)
    input("alibi_slopes", &Tensors::alibi_slopes, table(DType::float32, 1, problem.heads), 1);
  if (problem.sinks) input("sinks", &Tensors::sinks, table(DType::float32, 1, problem.heads), 1);
  if (problem.ragged) {
    input("q_offsets", &Tensors::q_offsets, table(DType::int32, 1, problem.batch + 1), 1);
    input("kv_offsets", &Tensors::kv_offsets, table(DType::int32, 1, problem.batch + 1), 1);
  }
  if (problem.page_size) {
    const std::int64_t pages = (problem.kv_len - 1) / *problem.page_size + 1;
    input("block_table", &Tensors::block_table, table(DType::int32, problem.batch, pages), 2);
  }
  if (problem.documents) {
    input("document_offsets", &Tensors::document_offsets,
          table(DType::int32, 1, std::ssize(problem.documents->lengths) + 1), 1);
  }
  if (const auto& sparsity = problem.block_sparsity) {
    const Extents blocks{1, problem.heads, sparsity->blocks_in(problem.seq_len),
                         sparsity->blocks_in(problem.kv_len)};
    input("block_mask", &Tensors::block_mask, TensorView::contiguous(nullptr, DType::boolean, blocks), 4);
  }
  const TensorView out = queries(problem.value_dim, problem.source_dtype());
  if (problem.top_k > 0) {
    const Extents shape{out.shape[0], problem.index_heads(), out.shape[2], problem.top_k};
    input("key_indices", &Tensors::key_indices, TensorView::contiguous(nullptr, DType::int32, shape), 4);
  }
  if (problem.has_backward()) input("grad_out", &Tensors::grad_out, out, 4);

  specs.push_back({"out", &Tensors::out, out, 4, true});
  if (problem.return_lse) {
    const Extents shape{1, out.shape[0], out.shape[1], out.shape[2]};
    specs.push_back({"lse", &Tensors::lse, TensorView::contiguous(nullptr, DType::float32, shape), 3, true});
  }
  if (problem.has_backward()) {
    specs.push_back({"dq", &Tensors::dq, queries(problem.head_dim, problem.dtype), 4, true});
    specs.push_back({"dk", &Tensors::dk, keys(problem.head_dim, problem.dtype), 4, true});
    specs.push_back({"dv", &Tensors::dv, keys(problem.value_dim, problem.dtype), 4, true});
  }
  if (problem.bias_grad && problem.has_additive_mask()) {
    specs.push_back({"dmask", &Tensors::dmask,
                     TensorView::contiguous(nullptr, problem.mask->dtype, problem.mask->shape), 4, true});
  }
  if (problem.bias_grad && problem.sinks)
    specs.push_back({"dsinks", &Tensors::dsinks, table(DType::float32, 1, problem.heads), 1, true});
  return specs;
}

std::int64_t byte_size(const TensorView& view) { return bytes_of(view.dtype, element_count(view.shape)); }

double total_bytes(const std::vector<TensorSpec>& specs) {
  double bytes = 0;
  for (const TensorSpec& spec : specs)
    bytes += spec.lies_in_k ? 0 : static_cast<double>(byte_size(spec.view));
  return bytes;
}

char* address_in(const TensorView& view, std::int64_t offset) {
  return static_cast<char*>(view.data) + bytes_of(view.dtype, offset);
}

}  // namespace sdpa
