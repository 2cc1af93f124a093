#include "kernels/cuda/rotation.hpp"

#include <cmath>

namespace sdpa::kernels::cuda {
namespace {

/// The call that the inner kernel gets, and where its q, its output and its own workspace are.
struct RotatedLayout {
  Shape shape;
  WorkspaceLayout workspace;
  std::int64_t q, out, inner;

  RotatedLayout(const Kernel& kernel, const Shape& given, const Gpu& gpu) : shape(given) {
    const bool is_float64 = given.element == Element::float64;
    shape.element = shape.query_element = is_float64 ? Element::float64 : Element::float32;
    q = workspace.add({shape.total_queries, shape.heads, shape.head_dim, is_float64 ? 8 : 4});
    out = workspace.add({shape.total_queries, shape.heads, shape.value_dim, is_float64 ? 8 : 4});
    inner = workspace.add({kernel.forward_workspace(shape, gpu)});
  }

  Rows rows_at(void* memory, std::int64_t offset, std::int64_t width) const {
    return {array_at<char>(memory, offset), shape.seq_len * shape.heads * width, width, shape.heads * width,
            shape.element};
  }
};

}  // namespace

Kernel with_rotation(const Kernel& inner, TurnKernels turns) {
  Kernel kernel = inner;
  kernel.forward_workspace = [=](const Shape& shape, const Gpu& gpu) {
    return shape.kv_rotation ? RotatedLayout(inner, shape, gpu).workspace.bytes()
                             : inner.forward_workspace(shape, gpu);
  };
  kernel.forward = [=](const ForwardParams& params, void* workspace, const Gpu& gpu, void* stream) {
    const Shape& shape = params.shape;
    if (!shape.kv_rotation) return inner.forward(params, workspace, gpu, stream);
    const auto turn = [&](const Rows& from, const Rows& to, std::int64_t width, std::int64_t size) {
      launch(shape.element == Element::float64 ? turns.in_float64 : turns.in_float32,
             row_grid(shape.seq_len, shape.heads, shape.batch), warp_per_row, stream,
             Turn{params, from, to, static_cast<int>(width), static_cast<int>(size),
                  1 / std::sqrt(static_cast<double>(size))});
    };
    const RotatedLayout layout(inner, shape, gpu);
    ForwardParams turned = params;
    turned.shape = layout.shape;
    turned.q = layout.rows_at(workspace, layout.q, shape.head_dim);
    turned.out = layout.rows_at(workspace, layout.out, shape.value_dim);
    turn(params.q, turned.q, shape.head_dim, shape.key_rotation);
    inner.forward(turned, array_at<char>(workspace, layout.inner), gpu, stream);
    turn(turned.out, params.out, shape.value_dim, shape.value_rotation);
  };
  return kernel;
}

}  // namespace sdpa::kernels::cuda
