#include "backends/library_call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/device.hpp"
#include "core/dtype.hpp"
#include "core/key_indices.hpp"
#include "core/validate.hpp"

namespace sdpa {
namespace {

template <typename... Values>
void require(bool holds, fmt::format_string<Values...> message, Values&&... values) {
  if (!holds) throw std::invalid_argument(fmt::format(message, std::forward<Values>(values)...));
}

void read_lengths(Problem& problem, const Options& options) {
  require(options.kv_lens.empty() || options.kv_lens.size() == options.seq_lens.size(),
          "kv_lens has {} lengths and seq_lens {}", options.kv_lens.size(), options.seq_lens.size());
  if (options.seq_lens.empty()) return;
  problem.ragged = Ragged{options.seq_lens, options.kv_lens.empty() ? options.seq_lens : options.kv_lens};
  problem.batch = std::ssize(options.seq_lens);
  problem.seq_len = std::ranges::max(problem.ragged->seq_lens);
  problem.kv_len = std::ranges::max(problem.ragged->kv_lens);
}

void read_structure(Problem& problem, const Options& options) {
  require(options.chunk_size.value_or(1) > 0, "chunk_size is {}; it must be 1 or more",
          options.chunk_size.value_or(0));
  require(static_cast<bool>(options.block_mask) == options.block_size.has_value(),
          "block_mask and block_size go together, and only one is given");
  if (!options.documents.empty()) problem.documents = Documents{options.documents};
  problem.prefix_len = options.prefix_len;
  problem.chunk_size = options.chunk_size.value_or(0);
  if (options.block_size) problem.block_sparsity = BlockSparsity{.block = *options.block_size};
  problem.top_k_block = options.top_k_block;
  if (!options.key_indices) return;
  problem.top_k = options.key_indices.shape[3];
  problem.top_k_per_head = options.key_indices.shape[1] > 1;
  require(problem.top_k > 0, "key_indices has shape {}, and so no index", options.key_indices.shape);
}

Problem problem_of(const Tensors& tensors, Pass pass, const Options& options) {
  const Extents& q = tensors.q.shape;
  const Extents& k = tensors.k.shape;
  Problem problem{.batch = q[0],
                  .heads = q[1],
                  .kv_heads = k[1],
                  .seq_len = q[2],
                  .kv_len = k[2],
                  .head_dim = q[3],
                  .value_dim = tensors.v.shape[3],
                  .dtype = tensors.q.dtype,
                  .causal = options.causal,
                  .scale = options.scale,
                  .window_left = options.window_left,
                  .window_right = options.window_right,
                  .softcap = options.softcap};
  problem.pass = pass;
  problem.alibi = static_cast<bool>(options.alibi_slopes);
  problem.sinks = static_cast<bool>(options.sinks);
  problem.dropout = options.dropout;
  problem.dropout_seed = options.dropout_seed;
  if (options.mask) problem.mask = MaskShape{options.mask.dtype, options.mask.shape};
  if (options.block_table) {
    problem.page_size = k[2];
    problem.kv_len = options.paged_kv_len.value_or(k[2] * options.block_table.shape[3]);
  }
  if (tensors.k.dtype != tensors.q.dtype) problem.kv_dtype = tensors.k.dtype;
  if (tensors.v.dtype != tensors.k.dtype) problem.v_dtype = tensors.v.dtype;
  problem.kv_rotation = options.kv_rotation;
  problem.shared_kv = tensors.v.data == tensors.k.data && tensors.v.strides == tensors.k.strides &&
                      problem.value_dim < problem.head_dim;
  problem.return_lse = static_cast<bool>(options.lse);
  read_lengths(problem, options);
  read_structure(problem, options);
  const std::optional<std::string> fault = find_fault(problem);
  require(!fault, "{}", fault.value_or(""));
  if (problem.page_size) problem.spare_pages = k[0] - problem.page_count();
  return problem;
}

bool is_aligned(const TensorView& view) {
  constexpr std::int64_t vector_bytes = 16;
  bool aligned = reinterpret_cast<std::uintptr_t>(view.data) % vector_bytes == 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    aligned =
        aligned && (view.shape[axis] == 1 || bytes_of(view.dtype, view.strides[axis]) % vector_bytes == 0);
  }
  return aligned;
}

void check_tensor(const TensorSpec& spec, LibraryCall& call) {
  const TensorView& given = call.tensors.*spec.member;
  Extents shape = spec.view.shape;
  if (spec.member == &Tensors::block_table) shape[3] = std::max(shape[3], given.shape[3]);
  require(given.data != nullptr, "{} has no data", spec.name);
  require(given.shape == shape, "{} has shape {}; the other arguments need {}", spec.name, given.shape,
          shape);
  require(given.dtype == spec.view.dtype, "{} is {}; it must be {}", spec.name, name_of(given.dtype),
          name_of(spec.view.dtype));
  require(given.device == call.tensors.q.device, "{} is on {} and q on {}", spec.name, name_of(given.device),
          name_of(call.tensors.q.device));
  for (std::size_t axis = 0; axis < 4; ++axis) {
    require(!spec.is_output || given.shape[axis] == 1 || given.strides[axis] != 0,
            "{} is written to, so it cannot have a stride of zero: {}", spec.name, given.strides);
    require(axis == 3 || given.shape[axis] == 1 || given.strides[axis] % traits_of(given.dtype).block == 0,
            "{} is {}, so its strides must be whole blocks: {}", spec.name, name_of(given.dtype),
            given.strides);
    require(spec.member != &Tensors::block_mask || given.shape[axis] == 1 ||
                given.strides[axis] == spec.view.strides[axis],
            "block_mask must be contiguous, and its strides are {}", given.strides);
  }
  if (spec.member == &Tensors::mask || spec.member == &Tensors::block_mask) return;
  if (given.shape[3] > 1 && given.strides[3] != 1) {
    call.stride_refusals.push_back(
        fmt::format("the last dimension of {} has stride {}; accepted: 1", spec.name, given.strides[3]));
  }
  if (spec.rank == 4 && spec.member != &Tensors::key_indices && !is_aligned(given))
    call.problem.aligned = false;
}

}  // namespace

LibraryCall describe_call(const TensorView& q, const TensorView& k, const TensorView& v,
                          const TensorView& out, const Gradients* gradients, const Options& options) {
  LibraryCall call;
  call.tensors = {.q = q,
                  .out = out,
                  .k = k,
                  .v = v,
                  .mask = options.mask,
                  .alibi_slopes = options.alibi_slopes,
                  .sinks = options.sinks,
                  .block_table = options.block_table,
                  .q_scale = options.q_scale,
                  .k_scale = options.k_scale,
                  .v_scale = options.v_scale,
                  .block_mask = options.block_mask,
                  .lse = options.lse,
                  .key_indices = options.key_indices};
  call.problem =
      problem_of(call.tensors, gradients != nullptr ? Pass::forward_backward : Pass::forward, options);
  if (gradients != nullptr) {
    call.tensors.grad_out = gradients->grad_out;
    call.tensors.dq = gradients->dq;
    call.tensors.dk = gradients->dk;
    call.tensors.dv = gradients->dv;
  }
  for (const TensorSpec& spec : tensor_specs(call.problem)) {
    if (!spec.name.ends_with("_offsets")) check_tensor(spec, call);
  }
  for (const auto& [name, member] : {std::pair{"q", &Tensors::q}, {"k", &Tensors::k}, {"v", &Tensors::v}}) {
    const DType dtype = (call.tensors.*member).dtype;
    require(!(call.tensors.*scale_member(member)) || has_scale(dtype),
            "{0}_scale is given, and {0} is {1}, which has no scale", name, name_of(dtype));
  }
  if (options.key_indices && q.device.kind == DeviceKind::cpu && call.stride_refusals.empty()) {
    const std::optional<std::string> fault = find_index_fault(call.problem, options.key_indices);
    require(!fault, "{}", fault.value_or(""));
  }
  return call;
}

}  // namespace sdpa
