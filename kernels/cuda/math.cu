// `math`: attention as it is written, with the whole score matrix in memory.
//
// The inputs are copied to dense float32 (or float64) matrices, which is where strides, ragged batches, pages
// and quantised types are dealt with. A head group's queries are then one matrix, so each product is one
// cuBLAS call with a matrix for each KV head, and dK and dV come out summed over the group. The backward pass
// recomputes the weights, and needs no row statistics.
#include <algorithm>

#include "kernels/cuda/math/cublas.hpp"
#include "kernels/cuda/math/softmax.cuh"
#include "kernels/cuda/math/staging.cuh"
#include "kernels/cuda/named_keys.cuh"
#include "kernels/cuda/rotation.cuh"

namespace sdpa::kernels::cuda {

__global__ void math_mark_keys(const KeyMarking marking, Origin origin) { mark_named_keys(marking, origin); }

template <class Real>
__global__ void math_turn(const Turn turn, Origin origin) {
  turn_row<Real>(turn, origin);
}

namespace {

/// Where each matrix is in the workspace. A result replaces an input of its shape that is no longer needed.
struct MathLayout {
  WorkspaceLayout workspace;
  std::int64_t q, k, v, out, scores, named_keys;
  std::int64_t gradients = 0;
  std::int64_t derivatives = 0;
  std::int64_t dq = 0;

  MathLayout(const Shape& shape, bool backward) {
    const std::int64_t bytes = shape.element == Element::float64 ? 8 : 4;
    const auto per_query = [&](std::int64_t width) {
      return workspace.add({shape.batch, shape.heads, shape.seq_len, width, bytes});
    };
    q = per_query(shape.head_dim);
    k = workspace.add({shape.batch, shape.kv_heads, shape.kv_len, shape.head_dim, bytes});
    v = workspace.add({shape.batch, shape.kv_heads, shape.kv_len, shape.value_dim, bytes});
    out = per_query(shape.value_dim);
    scores = per_query(shape.kv_len);
    named_keys = NamedKeys::of(shape).add_to(workspace, shape);
    if (!backward) return;
    gradients = per_query(shape.kv_len);
    if (shape.softcap != 0) derivatives = per_query(shape.kv_len);
    dq = per_query(shape.head_dim);
  }
};

template <class Real>
class MathPass {
 public:
  MathPass(const ForwardParams& params, bool backward, void* workspace, void* stream)
      : params_(params),
        shape_(params.shape),
        layout_(shape_, backward),
        workspace_(workspace),
        stream_(stream),
        multiply_{shape_.batch * shape_.kv_heads, std::is_same_v<Real, double>, stream} {}

  void forward() const {
    score();
    launch_softmax(math_softmax<Real>, {params_, at(layout_.scores), nullptr, nullptr});
    multiply_(out_, scores_, v_);
    copy(math_scatter<Real>, params_.out, false, out_);
  }

  void backward(const BackwardParams& params) const {
    const MatrixBatch gradients = per_query(layout_.gradients, shape_.kv_len);
    const MatrixBatch dq = per_query(layout_.dq, shape_.head_dim);
    score();
    copy(math_gather<Real>, params.grad_out, false, out_);
    multiply_(gradients, out_, v_.transpose());
    launch_softmax(math_backward_softmax<Real>, {params_, at(layout_.scores), at(layout_.gradients),
                                                 shape_.softcap != 0 ? at(layout_.derivatives) : nullptr});
    multiply_(dq, gradients, k_);
    multiply_(k_, gradients.transpose(), q_);
    multiply_(v_, scores_.transpose(), out_);
    launch(math_backward_clear_pages<Real>, row_grid(shape_.page_size, shape_.kv_heads, shape_.page_count),
           warp_per_row, stream_, params);
    copy(math_scatter<Real>, params.dq, false, dq);
    copy(math_scatter<Real>, params.dk, true, k_);
    copy(math_scatter<Real>, params.dv, true, v_);
  }

 private:
  Real* at(std::int64_t offset) const { return array_at<Real>(workspace_, offset); }

  MatrixBatch per_query(std::int64_t offset, std::int64_t width) const {
    return {at(offset), shape_.heads / shape_.kv_heads * shape_.seq_len, width};
  }

  void copy(Entry<Staging<Real>> kernel, const Rows& rows, bool of_keys, const MatrixBatch& dense) const {
    const Staging<Real> staging{params_, rows, of_keys, dense.columns, static_cast<Real*>(dense.data)};
    launch(kernel, staging.grid(), warp_per_row, stream_, staging);
  }

  void score() const {
    copy(math_gather<Real>, params_.q, false, q_);
    copy(math_gather<Real>, params_.k, true, k_);
    copy(math_gather<Real>, params_.v, true, v_);
    multiply_(scores_, q_, k_.transpose());
  }

  void launch_softmax(Entry<SoftmaxArguments<Real>> kernel, SoftmaxArguments<Real> arguments) const {
    arguments.named_keys = NamedKeys::of(shape_);
    arguments.named_keys.words = array_at<std::uint32_t>(workspace_, layout_.named_keys);
    launch_marking(math_mark_keys, {params_, arguments.named_keys}, stream_);
    constexpr std::int64_t keys_per_warp = 256;
    const auto warps = std::clamp<std::int64_t>(shape_.kv_len / keys_per_warp, 1, max_softmax_warps);
    launch(kernel, {shape_.seq_len, shape_.heads, shape_.batch}, {static_cast<int>(warps) * warp_size},
           stream_, arguments);
  }

  const ForwardParams& params_;
  const Shape& shape_;
  MathLayout layout_;
  void* workspace_;
  void* stream_;
  Multiplier multiply_;
  MatrixBatch q_ = per_query(layout_.q, shape_.head_dim);
  MatrixBatch k_{at(layout_.k), shape_.kv_len, shape_.head_dim};
  MatrixBatch v_{at(layout_.v), shape_.kv_len, shape_.value_dim};
  MatrixBatch out_ = per_query(layout_.out, shape_.value_dim);  ///< grad_out, in the backward pass.
  MatrixBatch scores_ = per_query(layout_.scores, shape_.kv_len);
};

std::int64_t forward_workspace(const Shape& shape, const Gpu& /*gpu*/) {
  return MathLayout(shape, false).workspace.bytes();
}

std::int64_t backward_workspace(const Shape& shape) { return MathLayout(shape, true).workspace.bytes(); }

void forward(const ForwardParams& params, void* workspace, const Gpu& /*gpu*/, void* stream) {
  if (params.shape.element == Element::float64) {
    MathPass<double>(params, false, workspace, stream).forward();
  } else {
    MathPass<float>(params, false, workspace, stream).forward();
  }
}

void backward(const BackwardParams& params, void* workspace, const Gpu& /*gpu*/, void* stream) {
  if (params.forward.shape.element == Element::float64) {
    MathPass<double>(params.forward, true, workspace, stream).backward(params);
  } else {
    MathPass<float>(params.forward, true, workspace, stream).backward(params);
  }
}

}  // namespace

Kernel math() {
  return with_rotation({forward_workspace, forward, backward_workspace, backward},
                       {math_turn<float>, math_turn<double>});
}

}  // namespace sdpa::kernels::cuda
