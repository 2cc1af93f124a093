// kv_rotation around any kernel. The turned q and the output that is still to be turned back stay in the type
// of the sums, so that neither is rounded once more.
#include <cmath>

#include "kernels/cpu/blocks.hpp"

namespace sdpa::kernels::cpu {
namespace {

/// Each run of `size` values times the Hadamard matrix of ones and minus ones.
template <class T>
void add_butterflies(T* values, Index width, Index size) {
  for (Index distance = 1; distance < size; distance *= 2) {
    for (T* low = values; low < values + width; low += 2 * distance) {
      T* high = low + distance;
#pragma omp simd
      for (Index at = 0; at < distance; ++at) {
        const T difference = low[at] - high[at];
        low[at] += high[at];
        high[at] = difference;
      }
    }
  }
}

template <class T>
class RotatedRows {
 public:
  RotatedRows(Arena& arena, const Shape& shape, Index width, Index size)
      : shape_(shape),
        width_(width),
        size_(size),
        factor_(static_cast<T>(1 / std::sqrt(static_cast<double>(size)))),
        rows_(arena.matrix<T>(saturating_product(shape.total_queries, shape.heads), width)) {}

  Rows tensor() const {
    const Index query_stride = shape_.heads * rows_.stride;
    return {rows_.data, shape_.seq_len * query_stride, rows_.stride, query_stride,
            sizeof(T) == sizeof(float) ? Element::float32 : Element::float64};
  }

  void turn_from(const ForwardParams& params, const Rows& source, const Workers& workers) const {
    for_each_row(params, source, workers, [&](const RowList& theirs, Matrix<T> own) {
      loops_.widen(theirs, own);
      add_butterflies(own.data, width_, size_);
      loops_.scale(own.data, factor_, round_up(width_, loops_.lanes));
    });
  }

  void turn_into(const ForwardParams& params, const Rows& target, const Workers& workers) const {
    for_each_row(params, target, workers, [&](const RowList& theirs, Matrix<T> own) {
      std::fill(own.data + width_, own.data + round_up(width_, loops_.lanes), T{0});
      add_butterflies(own.data, width_, size_);
      write_rows(own, factor_, theirs);
    });
  }

 private:
  template <class Use>
  void for_each_row(const ForwardParams& params, const Rows& tensor, const Workers& workers,
                    const Use& use) const {
    const Index step = 8192 / (shape_.heads * width_) + 1;
    const Index parts = divide_up(shape_.seq_len, step);
    workers.run(shape_.batch * parts, [&](Index task, int /*thread*/) {
      const Sequence sequence = sequence_at(params, task / parts);
      const Range queries = clamped_range(task % parts * step, (task % parts + 1) * step, sequence.seq_len);
      for (Index query = queries.begin; query < queries.end; ++query) {
        for (Index head = 0; head < shape_.heads; ++head) {
          void* const row = static_cast<std::byte*>(tensor.data) +
                            bytes_of(tensor.element, query_offset(shape_, tensor, sequence, head, query));
          use(RowList{&row, 1, width_, tensor.element},
              rows_.from((sequence.first_query + query) * shape_.heads + head));
        }
      }
    });
  }

  const RowLoops<T>& loops_ = row_loops<T>();
  const Shape& shape_;
  Index width_, size_;
  T factor_;
  Matrix<T> rows_;
};

template <class T>
struct RotatedPass {
  RotatedPass(Arena& arena, const Kernel& inner, const Shape& shape, int threads)
      : kernel(inner),
        queries(arena, shape, shape.head_dim, shape.key_rotation),
        outputs(arena, shape, shape.value_dim, shape.value_rotation),
        workspace(arena.array<std::byte>(kernel.forward_workspace(shape, threads))) {}

  void run(const ForwardParams& params, const Workers& workers) const {
    ForwardParams turned = params;
    turned.q = queries.tensor();
    turned.out = outputs.tensor();
    queries.turn_from(params, params.q, workers);
    kernel.forward(turned, workspace, workers);
    outputs.turn_into(params, params.out, workers);
  }

  const Kernel& kernel;
  RotatedRows<T> queries, outputs;
  void* workspace;
};

template <class Use>
void with_rotated_pass(Arena& arena, const Kernel& kernel, const Shape& shape, int threads, const Use& use) {
  if (shape.element == Element::float64) return use(RotatedPass<double>(arena, kernel, shape, threads));
  use(RotatedPass<float>(arena, kernel, shape, threads));
}

}  // namespace

std::int64_t rotated_workspace(const Kernel& kernel, const Shape& shape, int threads) {
  Arena counter;
  with_rotated_pass(counter, kernel, shape, threads, [](const auto& /*pass*/) {});
  return counter.used();
}

void rotated_forward(const Kernel& kernel, const ForwardParams& params, void* workspace,
                     const Workers& workers) {
  Arena arena(workspace);
  with_rotated_pass(arena, kernel, params.shape, workers.count,
                    [&](const auto& pass) { pass.run(params, workers); });
}

}  // namespace sdpa::kernels::cpu
