// math: the textbook algorithm. Each step goes over the whole score matrix, which is stored, before the next
// starts, and no hidden key is skipped:
//   forward    S = Q K^T;  P = softmax(S);  O = P V
//   backward   S = Q K^T;  dP = dO V^T;  P and dS, row by row;  dQ = dS K;  dK = dS^T Q;  dV = P^T dO
// The steps use the same blocked products and threads as the other kernels, so what a comparison shows is the
// cost of the algorithm.
#include "kernels/cpu/scoring.hpp"

namespace sdpa::kernels::cpu {
namespace {

/// A tensor and the length of its rows.
struct Operand {
  Rows tensor;
  Index width;
};

template <class T>
struct Scratch {
  Scratch(Arena& arena, const Shape& shape, const Tiling& tiling)
      : block(arena, shape, tiling.rows),
        lister(arena, tiling.keys),
        transposer(arena, shape),
        scorer(arena, shape, shape.kv_len),
        rows(arena.matrix<T>(tiling.rows, std::max(shape.head_dim, shape.value_dim))),
        keys(arena.matrix<T>(tiling.keys, std::max(shape.head_dim, shape.value_dim))),
        key_columns(
            arena.matrix<T>(Transposer<T>::height(std::max(shape.head_dim, shape.value_dim)), tiling.keys)),
        is_named(arena.array<bool>(shape.top_k != 0 ? shape.kv_len : 0)) {}

  QueryBlock block;
  KeyLister lister;
  Transposer<T> transposer;
  RowScorer<T> scorer;
  Matrix<T> rows, keys, key_columns;
  bool* is_named;  ///< For each key, by the indices of top_k.
};

/// The threaded steps, over matrices with a row for each query of each head and a column for each key.
template <class T>
class Steps {
 public:
  Steps(Arena& arena, const Shape& shape, int threads)
      : loops_(row_loops<T>()),
        tiling_(choose_tiling(shape, threads, copies, copies)),
        scratch_(arena, threads, shape, tiling_),
        scores_(whole_matrix(arena, shape)) {}

  static Matrix<T> whole_matrix(Arena& arena, const Shape& shape) {
    return arena.matrix<T>(saturating_product(shape.heads, shape.total_queries), shape.kv_len);
  }

  void forward(const ForwardParams& given, const Workers& workers) const {
    const ForwardParams params = with_units_in_scale(given);
    const Shape& shape = params.shape;
    multiply_by_keys(params, workers, {params.q, shape.head_dim}, params.k, scores_);
    for_each_row(params, workers, [&](Scratch<T>& scratch, Index row, Index at, Range keys) {
      const Softmax<T> softmax = normalise(params, scratch, row, keys, scores_.row(at));
      if (shape.return_lse) write_lse(params, scratch.block, row, softmax, scratch.scorer.exponent_factor());
      scratch.scorer.drop(shape, scratch.block, row, keys, scores_.row(at));
    });
    sum_over_keys(params, workers, scores_, {params.v, shape.value_dim}, value_factor<T>(params), params.out);
  }

  void backward(const BackwardParams& all, const Workers& workers, Matrix<T> gradients,
                const BiasGradients& biases) const {
    const ForwardParams& params = all.forward;
    const Shape& shape = params.shape;
    const Operand q{params.q, shape.head_dim};
    const Operand grad_out{all.grad_out, shape.value_dim};
    const T keep = keep_factor<T>(shape);
    multiply_by_keys(params, workers, q, params.k, scores_);
    multiply_by_keys(params, workers, grad_out, params.v, gradients);
    for_each_row(params, workers, [&](Scratch<T>& scratch, Index row, Index at, Range keys) {
      T* weights = scores_.row(at);
      const Softmax<T> softmax = normalise(params, scratch, row, keys, weights);
      scratch.scorer.drop(shape, scratch.block, row, keys, gradients.row(at));
      if (biases.scores != nullptr || biases.sinks != nullptr)
        differentiate_biases(params, scratch, row, softmax, weights, gradients.row(at), biases);
      loops_.differentiate_weights(weights, gradients.row(at), scratch.scorer.derivatives(), padded(keys.end),
                                   keep);
      scratch.scorer.drop(shape, scratch.block, row, keys, weights);
    });
    const auto scale = static_cast<T>(shape.scale);
    sum_over_keys(params, workers, gradients, {params.k, shape.head_dim}, scale, all.dq);
    clear_pages(all, workers);
    sum_over_queries(params, workers, gradients, q, scale, all.dk);
    sum_over_queries(params, workers, scores_, grad_out, keep, all.dv);
  }

 private:
  static constexpr double copies = sizeof(T) / 8.0;

  Index padded(Index count) const { return round_up(count, loops_.lanes); }

  static Index first_row_of(const Shape& shape, const Group& group) {
    return group.sequence.first_query * shape.heads + group.kv_head * group.rows;
  }

  Range keys_from(const Group& group, Index first) const {
    return clamped_range(first, first + tiling_.keys, group.sequence.kv_len);
  }

  /// Calls body(scratch, the block's first row in the matrix).
  template <class Body>
  void for_each_block(const ForwardParams& params, const Workers& workers, const Body& body) const {
    workers.run(group_count(params.shape) * tiling_.blocks, [&](Index task, int thread) {
      Scratch<T> scratch = scratch_.make(thread, params.shape, tiling_);
      const Group group = group_at(params, task / tiling_.blocks);
      const Index first = task % tiling_.blocks * tiling_.rows;
      scratch.block.select(params, group, first);
      if (scratch.block.size() > 0) body(scratch, first_row_of(params.shape, group) + first);
    });
  }

  /// Calls body(scratch, row of the block, row of the matrix, keys).
  template <class Body>
  void for_each_row(const ForwardParams& params, const Workers& workers, const Body& body) const {
    for_each_block(params, workers, [&](Scratch<T>& scratch, Index first) {
      const Range keys{0, scratch.block.group().sequence.kv_len};
      for (Index row = 0; row < scratch.block.size(); ++row) body(scratch, row, first + row, keys);
    });
  }

  static void hide_blocks(const ForwardParams& params, const QueryRow& row, T* scores) {
    const Index side = params.shape.sparse_block;
    const std::uint8_t* kept = kept_blocks_of(params, row.head, row.query);
    for (Index key = 0; key < params.shape.kv_len; key += side) {
      if (*kept++ == 0)
        std::fill_n(scores + key, std::min(side, params.shape.kv_len - key), no_keys<T>.maximum);
    }
  }

  static void hide_unnamed(const ForwardParams& params, Scratch<T>& scratch, Index row, Range keys,
                           T* scores) {
    const Group& group = scratch.block.group();
    const std::int32_t* indices =
        key_indices_of(params, group.sequence, group.kv_head, scratch.block[row].query);
    std::fill_n(scratch.is_named, keys.end, false);
    for (Index at = 0; at < params.shape.top_k; ++at) {
      const Range named = keys_named(params.shape, indices[at], keys);
      std::fill(scratch.is_named + named.begin, scratch.is_named + named.end, true);
    }
    for (Index key = 0; key < keys.end; ++key) {
      if (!scratch.is_named[key]) scores[key] = no_keys<T>.maximum;
    }
  }

  Softmax<T> normalise(const ForwardParams& params, Scratch<T>& scratch, Index row, Range keys,
                       T* scores) const {
    const T exponent_factor = scratch.scorer.exponent_factor();
    const T sink = params.shape.sinks ? params.sinks[scratch.block[row].head] : no_keys<T>.maximum;
    if (keys.end == 0) return {sink, params.shape.sinks ? T{1} : T{0}};
    scratch.scorer.score(params, scratch.block, row, keys, scores);
    if (params.shape.sparse_block != 0) hide_blocks(params, scratch.block[row], scores);
    if (params.shape.top_k != 0) hide_unnamed(params, scratch, row, keys, scores);
    Softmax<T> softmax = loops_.exponentiate(scores, padded(keys.end), exponent_factor, sink);
    if (params.shape.sinks) softmax.sum += correction(sink, softmax.maximum, exponent_factor);
    loops_.scale(scores, inverse(softmax.sum), padded(keys.end));
    return softmax;
  }

  /// A bias joins the score after the softcap, so its gradient lacks the softcap's derivative.
  static void differentiate_biases(const ForwardParams& params, const Scratch<T>& scratch, Index row,
                                   Softmax<T> softmax, const T* weights, const T* weight_gradients,
                                   const BiasGradients& biases) {
    const Shape& shape = params.shape;
    const Sequence& sequence = scratch.block.group().sequence;
    const QueryRow& query = scratch.block[row];
    const Index at = (sequence.index * shape.heads + query.head) * shape.seq_len + query.query;
    const double keep = keep_factor<double>(shape);
    double delta = 0;
    for (Index key = 0; key < sequence.kv_len; ++key) delta += double{weights[key]} * weight_gradients[key];
    for (Index key = 0; biases.scores != nullptr && key < sequence.kv_len; ++key)
      biases.scores[at * shape.kv_len + key] = keep * weights[key] * (weight_gradients[key] - delta);
    if (biases.sinks == nullptr) return;
    const T sink = correction<T>(params.sinks[query.head], softmax.maximum, scratch.scorer.exponent_factor());
    biases.sinks[at] = -keep * delta * sink * inverse(softmax.sum);
  }

  /// matrix = left * right^T
  void multiply_by_keys(const ForwardParams& params, const Workers& workers, const Operand& left,
                        const Rows& right, Matrix<T> matrix) const {
    for_each_block(params, workers, [&](Scratch<T>& scratch, Index first) {
      const Group& group = scratch.block.group();
      loops_.widen(scratch.block.list(params.shape, left.tensor, left.width), scratch.rows);
      for (Range keys = keys_from(group, 0); length_of(keys) > 0; keys = keys_from(group, keys.end)) {
        scratch.transposer.pack(loops_.widen,
                                scratch.lister.list_live(params, group, right, left.width, keys), left.width,
                                scratch.key_columns);
        for (Index row = 0; row < scratch.block.size(); row += strip_rows) {
          loops_.multiply({scratch.rows.row(row), scratch.rows.stride, 1, scratch.key_columns,
                           matrix.from(first + row, keys.begin),
                           std::min(strip_rows, scratch.block.size() - row), padded(length_of(keys)),
                           left.width});
        }
      }
    });
  }

  /// result = factor * matrix * right
  void sum_over_keys(const ForwardParams& params, const Workers& workers, Matrix<T> matrix,
                     const Operand& right, T factor, const Rows& result) const {
    for_each_block(params, workers, [&](Scratch<T>& scratch, Index first) {
      const Group& group = scratch.block.group();
      clear(scratch.rows, scratch.block.size());
      for (Range keys = keys_from(group, 0); length_of(keys) > 0; keys = keys_from(group, keys.end)) {
        loops_.widen(scratch.lister.list_live(params, group, right.tensor, right.width, keys), scratch.keys);
        loops_.multiply({matrix.row(first) + keys.begin, matrix.stride, 1, scratch.keys, scratch.rows,
                         scratch.block.size(), padded(right.width), length_of(keys), true});
      }
      write_rows(scratch.rows, factor, scratch.block.list(params.shape, result, right.width));
    });
  }

  /// result = factor * matrix^T * right
  void sum_over_queries(const ForwardParams& params, const Workers& workers, Matrix<T> matrix,
                        const Operand& right, T factor, const Rows& result) const {
    const Shape& shape = params.shape;
    const Index key_blocks = divide_up(shape.kv_len, tiling_.keys);
    workers.run(group_count(shape) * key_blocks, [&](Index task, int thread) {
      Scratch<T> scratch = scratch_.make(thread, shape, tiling_);
      const Group group = group_at(params, task / key_blocks);
      const Range keys = keys_from(group, task % key_blocks * tiling_.keys);
      if (length_of(keys) == 0) return;
      clear(scratch.keys, length_of(keys));
      for (Index first = 0; first < group.rows; first += tiling_.rows) {
        scratch.block.select(params, group, first);
        loops_.widen(scratch.block.list(shape, right.tensor, right.width), scratch.rows);
        loops_.multiply({matrix.row(first_row_of(shape, group) + first) + keys.begin, 1, matrix.stride,
                         scratch.rows, scratch.keys, length_of(keys), padded(right.width),
                         scratch.block.size(), true});
      }
      write_rows(scratch.keys, factor, scratch.lister.list(params, group, result, right.width, keys));
    });
  }

  /// Rows of the matrix that are written side by side: few enough for the hardware to fetch ahead.
  static constexpr Index strip_rows = 2 * product_rows;

  const RowLoops<T>& loops_;
  Tiling tiling_;
  PerThread<Scratch<T>> scratch_;
  Matrix<T> scores_;
};

template <class T>
struct Forward {
  Forward(Arena& arena, const Shape& shape, int threads) : steps(arena, shape, threads) {}
  void run(const ForwardParams& params, const Workers& workers) const { steps.forward(params, workers); }

  Steps<T> steps;
};

template <class T>
struct Backward {
  Backward(Arena& arena, const Shape& shape, int threads)
      : steps(arena, shape, threads), gradients(Steps<T>::whole_matrix(arena, shape)) {}
  void run(const BackwardParams& params, const Workers& workers, const BiasGradients& biases = {}) const {
    steps.backward(params, workers, gradients, biases);
  }

  Steps<T> steps;
  Matrix<T> gradients;
};

Kernel math_for(const Shape& shape) {
  return shape.element == Element::float64 ? kernel_of<Forward<double>, Backward<double>>()
                                           : kernel_of<Forward<float>, Backward<float>>();
}

}  // namespace

void math_backward(const BackwardParams& params, const BiasGradients& biases, void* workspace,
                   const Workers& workers) {
  const Shape& shape = params.forward.shape;
  Arena arena(workspace);
  if (shape.element == Element::float64)
    return Backward<double>(arena, shape, workers.count).run(params, workers, biases);
  Backward<float>(arena, shape, workers.count).run(params, workers, biases);
}

Kernel math() {
  return {[](const Shape& shape, int threads) { return math_for(shape).forward_workspace(shape, threads); },
          [](const ForwardParams& params, void* workspace, const Workers& workers) {
            math_for(params.shape).forward(params, workspace, workers);
          },
          [](const Shape& shape, int threads) { return math_for(shape).backward_workspace(shape, threads); },
          [](const BackwardParams& params, void* workspace, const Workers& workers) {
            math_for(params.forward.shape).backward(params, workspace, workers);
          }};
}

}  // namespace sdpa::kernels::cpu
