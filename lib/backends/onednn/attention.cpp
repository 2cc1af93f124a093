#include "attention.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sdpa::onednn {
namespace {

using Kind = Operation::kind;
using Attribute = Operation::attr;

Type type_of(DLDataType dtype) {
  if (dtype.code == kDLBfloat) return Type::bf16;
  return dtype.bits == 16 ? Type::f16 : Type::f32;
}

Dims dense_strides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (std::size_t axis = dims.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

Graph::Configure set(Attribute attribute, auto value) {
  return [=](Operation& operation) { operation.set_attr(attribute, value); };
}

Graph::Configure sum_over(std::int64_t axis) {
  return [=](Operation& sum) {
    sum.set_attr(Attribute::axes, std::vector{axis}).set_attr(Attribute::keep_dims, true);
  };
}

/// One query in the bottom right corner, as in decoding, sees every key.
bool hides_keys(const SdpaProblem& problem) {
  return (problem.features & SDPA_CAUSAL_TOP_LEFT) != 0 ||
         ((problem.features & SDPA_CAUSAL_BOTTOM_RIGHT) != 0 && problem.seq_len > 1);
}

double element_of(const DLTensor& mask, std::int64_t offset) {
  if (mask.dtype.code == kDLBool) return static_cast<const bool*>(mask.data)[offset] ? 0 : -INFINITY;
  if (mask.dtype.bits == 32) return static_cast<const float*>(mask.data)[offset];
  if (mask.dtype.bits == 64) return static_cast<const double*>(mask.data)[offset];
  const std::uint32_t bits = static_cast<const std::uint16_t*>(mask.data)[offset];
  if (mask.dtype.code == kDLBfloat) return std::bit_cast<float>(bits << 16);
  // float16's exponent and fraction, moved into a float's, are its value over 2^112.
  const float size = std::bit_cast<float>((bits & 0x7fffU) << 13) * 0x1p112F;
  return ((bits & 0x8000U) != 0 ? -1 : 1) * (size > 65504 ? INFINITY : size);
}

/// A part that is not a head may span heads, and then each head of a group needs its own rows.
Dims bias_dims(const SdpaProblem& problem, const DLTensor* mask, bool is_recut) {
  Dims dims{1, 1, problem.seq_len, problem.kv_len};
  if (mask != nullptr)
    dims = {mask->shape[0], mask->shape[1], hides_keys(problem) ? problem.seq_len : mask->shape[2], dims[3]};
  if (!is_recut || dims[1] * dims[2] == 1) return dims;
  return {dims[0], std::max(dims[1], problem.heads / problem.kv_heads), problem.seq_len, dims[3]};
}

bool may_have_empty_rows(const SdpaProblem& problem, const DLTensor* mask) {
  return mask != nullptr ||
         ((problem.features & SDPA_CAUSAL_BOTTOM_RIGHT) != 0 && problem.seq_len > problem.kv_len);
}

std::vector<float> make_bias(const SdpaProblem& problem, const DLTensor* mask, const Dims& dims) {
  std::int64_t reach = problem.kv_len;
  if (hides_keys(problem))
    reach = (problem.features & SDPA_CAUSAL_TOP_LEFT) != 0 ? 0 : problem.kv_len - problem.seq_len;
  std::vector<float> bias(static_cast<std::size_t>(dims[0] * dims[1] * dims[2] * dims[3]), -INFINITY);
  for (std::int64_t row = 0; row < dims[0] * dims[1] * dims[2]; ++row) {
    const std::int64_t query = row % dims[2];
    for (std::int64_t key = 0; key < dims[3] && key <= query + reach; ++key) {
      float& value = bias[row * dims[3] + key] = 0;
      if (mask == nullptr) continue;
      const std::int64_t mask_head =
          row / dims[2] / dims[1] * mask->shape[1] + row / dims[2] % mask->shape[1];
      const std::int64_t mask_row = mask_head * mask->shape[2] + query % mask->shape[2];
      value = static_cast<float>(element_of(*mask, mask_row * mask->shape[3] + key % mask->shape[3]));
    }
  }
  return bias;
}

}  // namespace

Attention::Attention(const SdpaCall& call, const dnnl::engine& engine, std::int64_t parts)
    : problem_(*call.problem), tensors_(*call.tensors), parts_(parts), forward_(engine), backward_(engine) {
  build_forward();
  forward_.fuse();
  if (problem_.pass == SDPA_PASS_FORWARD) return;
  // Only in three dimensions does oneDNN have a fast kernel to subtract a column from a matrix.
  is_flat_ = (problem_.features & SDPA_LAYOUT_BHSD) != 0 && tensors_.mask == nullptr;
  if (is_flat_) parts_ = 1;
  build_backward();
  backward_.fuse();
}

void Attention::compile() {
  forward_.compile();
  if (problem_.pass != SDPA_PASS_FORWARD) backward_.compile();
}

/// From (batch, kv_heads, parts, length, dim). With one part oneDNN wants no axis for it.
Dims Attention::stacked(const Dims& dims) const {
  if (is_flat_) return {dims[0] * dims[1], dims[3], dims[4]};
  return has_parts() ? dims : Dims{dims[0], dims[1], dims[3], dims[4]};
}

Dims Attention::of_queries(std::int64_t width) const {
  const std::int64_t rows = problem_.heads / problem_.kv_heads * problem_.seq_len;
  return stacked({problem_.batch, problem_.kv_heads, parts_, rows / parts_, width});
}

Dims Attention::of_keys(std::int64_t width, std::int64_t parts) const {
  return stacked({problem_.batch, problem_.kv_heads, parts, problem_.kv_len, width});
}

Value Attention::input(Graph& graph, const DLTensor* tensor) const {
  const bool has_keys =
      tensor == tensors_.k || tensor == tensors_.v || tensor == tensors_.dk || tensor == tensors_.dv;
  const Dims dims = has_keys ? of_keys(tensor->shape[3]) : of_queries(tensor->shape[3]);
  const auto address = [tensor] { return tensor->data; };
  if (is_flat_) return graph.tensor(type_of(tensor->dtype), dims, dense_strides(dims), address);
  const std::int64_t head = tensor->strides[1];
  std::int64_t part = head;
  std::int64_t row = tensor->strides[2];
  if (!has_keys && is_recut()) {
    if (problem_.seq_len == 1) row = head;
    part = row * dims[dims.size() - 2];
  }
  const Dims strides =
      stacked({tensor->strides[0], head * tensor->shape[1] / problem_.kv_heads, part, row, 1});
  return graph.tensor(type_of(tensor->dtype), dims, strides, address);
}

Value Attention::statistics(Graph& graph) {
  const Dims dims = of_queries(1);
  return graph.tensor(Type::f32, dims, dense_strides(dims), [this] {
    statistics_.resize(static_cast<std::size_t>(problem_.batch * problem_.heads * problem_.seq_len));
    return statistics_.data();
  });
}

/// The causal triangle and the mask as one additive tensor, made once, as a model would make it. oneDNN can
/// also generate the triangle itself, but then leaves its fast CPU kernel and takes many times as long.
Value Attention::bias(Graph& graph) {
  const Dims by_head = bias_dims(problem_, tensors_.mask, is_recut());
  const std::int64_t kv_heads = by_head[1] == problem_.heads ? problem_.kv_heads : 1;
  const std::int64_t rows = by_head[1] / kv_heads * by_head[2];
  const std::int64_t parts = is_recut() ? std::min(parts_, rows) : by_head[1] / kv_heads;
  const Dims dims = stacked({by_head[0], kv_heads, parts, rows / parts, by_head[3]});
  return graph.tensor(Type::f32, dims, dense_strides(dims), [this, by_head] {
    std::vector<float>& bias = biases_[by_head];
    if (bias.empty()) bias = make_bias(problem_, tensors_.mask, by_head);
    return bias.data();
  });
}

Attention::Scores Attention::scores(Graph& graph) {
  const Value query = input(graph, tensors_.q);
  const Value key = input(graph, tensors_.k);
  const double cap = problem_.softcap;
  const Value scale = graph.scalar(static_cast<float>(problem_.scale / (cap > 0 ? cap : 1)));
  Value scores = graph.temporary(Type::f32, of_queries(problem_.kv_len));
  graph.add(Kind::MatMul, {query, key}, {scores}, set(Attribute::transpose_b, true));
  scores = graph.apply(Kind::Multiply, {scores, scale}, scores);
  if (cap > 0) {
    scores = graph.apply(Kind::Tanh, {scores}, scores);
    scores = graph.apply(Kind::Multiply, {scores, graph.scalar(static_cast<float>(cap))}, scores);
  }
  if (hides_keys(problem_) || tensors_.mask != nullptr)
    scores = graph.apply(Kind::Add, {scores, bias(graph)}, scores);
  return {query, key, scale, scores};
}

void Attention::build_forward() {
  Graph& graph = forward_;
  const Value masked = scores(graph).masked;
  const Type type = type_of(problem_.dtype);
  const bool training = problem_.pass != SDPA_PASS_FORWARD;
  Value weights = graph.temporary(training ? Type::f32 : type, masked.get_dims());
  std::vector<Value> results{weights};
  if (training) results.push_back(statistics(graph));
  graph.add(Kind::SoftMax, {masked}, results, [&](Operation& softmax) {
    softmax.set_attr(Attribute::axis, std::int64_t{-1});
    // With this mode an empty row gives zeros, and training leaves the fused kernel. In the half types it
    // must: that kernel of oneDNN 3.13 can write past the end of the output.
    if (may_have_empty_rows(problem_, tensors_.mask) || (training && type != Type::f32))
      softmax.set_attr(Attribute::mode, std::string("inf_as_zero"));
  });
  if (weights.get_data_type() != type)
    weights = graph.apply(Kind::TypeCast, {weights}, graph.temporary(type, masked.get_dims()));
  graph.add(Kind::MatMul, {weights, input(graph, tensors_.v)}, {input(graph, tensors_.out)});
}

void Attention::build_backward() {
  Graph& graph = backward_;
  const Scores recomputed = scores(graph);
  const Value& masked = recomputed.masked;
  const Type type = type_of(problem_.dtype);
  const auto rounded = [&](const Value& value) {
    return type == Type::f32 ? value
                             : graph.apply(Kind::TypeCast, {value}, graph.temporary(type, value.get_dims()));
  };
  // The gradient of K or V: summed over the heads of a group.
  const auto key_gradient = [&](const Value& left, const Value& right, const DLTensor* target) {
    const Value result = input(graph, target);
    if (!has_parts())
      return graph.add(Kind::MatMul, {left, right}, {result}, set(Attribute::transpose_a, true));
    const Value each = graph.temporary(type, of_keys(target->shape[3], parts_));
    graph.add(Kind::MatMul, {left, right}, {each}, set(Attribute::transpose_a, true));
    graph.add(Kind::ReduceSum, {each}, {result}, sum_over(2));
  };

  const Value row_statistics = statistics(graph);
  const Value shifted = graph.apply(Kind::Subtract, {masked, row_statistics}, masked);
  const Value weights = graph.apply(Kind::Exp, {shifted}, masked);
  const Value grad_out = input(graph, tensors_.grad_out);
  key_gradient(rounded(weights), grad_out, tensors_.dv);

  Value gradient = graph.apply(Kind::MatMul, {grad_out, input(graph, tensors_.v)}, masked,
                               set(Attribute::transpose_b, true));
  const Value out = input(graph, tensors_.out);
  const Value products =
      graph.apply(Kind::Multiply, {out, grad_out}, graph.temporary(Type::f32, out.get_dims()));
  const Value correction =
      graph.apply(Kind::ReduceSum, {products}, row_statistics, sum_over(std::ssize(out.get_dims()) - 1));
  gradient = graph.apply(Kind::Multiply,
                         {weights, graph.apply(Kind::Subtract, {gradient, correction}, masked)}, masked);
  gradient = rounded(graph.apply(Kind::Multiply, {gradient, recomputed.scale}, masked));
  graph.add(Kind::MatMul, {gradient, recomputed.key}, {input(graph, tensors_.dq)});
  key_gradient(gradient, recomputed.query, tensors_.dk);
}

bool stays_fused(const SdpaCall& call, std::int64_t parts) {
  return call.problem->batch * call.problem->kv_heads * parts > std::int64_t{2} * call.context->threads;
}

std::int64_t expected_bytes(const SdpaCall& call, std::int64_t parts) {
  const SdpaProblem& problem = *call.problem;
  const std::int64_t group = problem.heads / problem.kv_heads;
  const auto heads = static_cast<double>(problem.batch * problem.heads);
  const double at_a_time = static_cast<double>(call.context->threads * group) / static_cast<double>(parts);
  double matrices = 2 * (stays_fused(call, parts) ? at_a_time : heads);
  if (problem.pass != SDPA_PASS_FORWARD) matrices = 4 * heads + static_cast<double>(group);
  if (hides_keys(problem) || call.tensors->mask != nullptr) {
    const Dims dims = bias_dims(problem, call.tensors->mask, parts != group);
    matrices += static_cast<double>(dims[0] * dims[1]);
  }
  const double bytes = 4 * matrices * static_cast<double>(problem.seq_len * problem.kv_len);
  return static_cast<std::int64_t>(std::min(bytes, 0x1p60));
}

}  // namespace sdpa::onednn
