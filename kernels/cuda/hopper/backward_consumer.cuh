// One of the two warpgroups that compute the gradients. Scores are transposed here: their rows are keys.
#pragma once

#include "kernels/cuda/fused/scores.cuh"
#include "kernels/cuda/fused/softmax.cuh"
#include "kernels/cuda/hopper/backward_pipeline.cuh"
#include "kernels/cuda/hopper/store_row.cuh"

namespace sdpa::kernels::cuda::hopper {

/// For `hide_invisible`.
struct KeyTaskPlaces {
  const KeyTask& task;
  const Scoring& scoring;
  int first_row;
  int first_column;

  SDPA_DEVICE Span visible_columns(int slot) const {
    return task.queries_of(task.first_key + first_row + row_of(slot), scoring);
  }
};

template <class Tiles>
class BackwardConsumer {
 public:
  /// `warp` counts from 0 among the consumers.
  SDPA_DEVICE BackwardConsumer(const FusedArguments& arguments, BackwardPipeline<Tiles> pipeline, int warp)
      : arguments_(arguments), pipeline_(pipeline), group_(warp / 4), warp_row_(warp % 4 * 16) {}

  SDPA_DEVICE void run() {
    const ForwardParams& params = arguments_.params.forward;
    if (pipeline_.task().query_tiles > 0) pipeline_.keys().await_full({});
    pipeline_.for_each_tile(arguments_,
                            [&](int /*head*/, int query, Cursor at) { differentiate(query, at); });
    store(dk_, arguments_.scoring.scale, arguments_.params.dk, params.shape.head_dim);
    store(dv_, 1, arguments_.params.dv, params.shape.value_dim);
  }

 private:
  using T = typename Tiles::Element;
  using Scores = typename Tiles::Scores;
  using QueryGradient = RegisterTile<16, Tiles::dq_columns>;
  using Rounded = Weights<T, Tiles::own_queries>;

  /// One number for each of the lane's queries.
  struct Terms {
    float values[Scores::entries];
  };

  /// Whether there are registers to keep P twice, so that its product can run while dS is computed.
  static constexpr bool starts_dv_early = !Tiles::shares_keys && Tiles::queries == 64;

  // Where the warpgroup's share starts in the block's tiles.
  SDPA_DEVICE int own_key() const { return Tiles::shares_keys ? 0 : group_ * warpgroup_rows; }
  SDPA_DEVICE int own_query() const { return Tiles::shares_keys ? group_ * Tiles::own_queries : 0; }
  SDPA_DEVICE int own_column(int columns) const { return Tiles::shares_keys ? group_ * columns : 0; }

  /// The five products of one tile of queries.
  SDPA_DEVICE void differentiate(int query, Cursor at) {
    Scores weights;
    Scores gradients;
    pipeline_.queries().await_full(at);
    start_scores<T, Tiles::width>(weights, pipeline_.k().from(own_key()), pipeline_.q(at).from(own_query()));
    start_scores<T, Tiles::value_width>(gradients, pipeline_.v().from(own_key()),
                                        pipeline_.grad_out(at).from(own_query()));
    const Span common = pipeline_.task().common;
    ptx::await_products<1>();
    weigh(weights, query, at, (query < common.begin) | (query + Tiles::queries > common.end));

    Rounded rounded_weights;
    if constexpr (starts_dv_early) {
      normalise(weights, at);
      rounded_weights.round(weights);
      start_values(dv_, rounded_weights, pipeline_.grad_out(at));
    } else {
      // As in the forward kernel, this keeps the next wait behind the exponentials.
      pipeline_.queries().await_full(at);
      normalise(weights, at);
    }
    ptx::await_products<starts_dv_early ? 1 : 0>();
    pin(gradients);
    const Terms delta = load_terms(pipeline_.terms(at).delta);
    gradients.for_each([&](float& gradient, int slot, int entry) {
      gradient = (gradient - delta.values[entry]) * weights.values[slot][entry];
    });
    Rounded rounded_gradients;
    rounded_gradients.round(gradients);
    if constexpr (!starts_dv_early) rounded_weights.round(weights);

    share(rounded_gradients, pipeline_.gradients(at));
    if constexpr (Tiles::shares_keys) share(rounded_weights, pipeline_.weights(at));
    ptx::fence_async_proxy();
    if constexpr (!Tiles::shares_keys && !starts_dv_early)
      start_values(dv_, rounded_weights, pipeline_.grad_out(at));
    ptx::wait_at<2 * warpgroup_size>(1);

    // dQ comes first, so that it is handed over while the rest runs.
    QueryGradient dq;
    start_columns<T>(dq, pipeline_.gradients(at).from(0, 2 * Tiles::dq_query(group_)),
                     pipeline_.k().from(0, 2 * Tiles::dq_column(group_)));
    if constexpr (Tiles::shares_keys) {
      start_values_of_tile<T>(dv_, pipeline_.weights(at),
                              pipeline_.grad_out(at).from(0, 2 * own_column(Tiles::dv_columns)));
      start_values_of_tile<T>(dk_, pipeline_.gradients(at),
                              pipeline_.q(at).from(0, 2 * own_column(Tiles::dk_columns)));
    } else {
      start_values(dk_, rounded_gradients, pipeline_.q(at));
    }
    if constexpr (Tiles::dq_replaces_queries) {
      // Each warp's products read all of the rows that another's dQ will overwrite.
      ptx::await_products<0>();
      ptx::wait_at<warpgroup_size>(2 + group_);
    } else {
      ptx::await_products<Tiles::shares_keys ? 2 : 1>();
    }
    hand_over(dq, at);
    ptx::await_products<0>();
    pin(dk_);
    pin(dv_);
    pipeline_.queries().release(at);
  }

  SDPA_DEVICE Terms load_terms(const float* column) const {
    Terms terms;
#pragma unroll
    for (int entry = 0; entry < Scores::entries; entry += 2) {
      const float2 pair = *reinterpret_cast<const float2*>(column + own_query() + column_of(entry));
      terms.values[entry] = pair.x;
      terms.values[entry + 1] = pair.y;
    }
    return terms;
  }

  /// From products to weights, by the forward pass's own steps.
  SDPA_DEVICE void weigh(Scores& scores, int query, Cursor at, bool hides) const {
    const Scoring& scoring = arguments_.scoring;
    pin(scores);
    if (scoring.rewritten)
      scores.for_each([&](float& score, int, int) { score = __fmul_rn(score, scoring.scale); });
    if (hides)
      hide_invisible(scores,
                     KeyTaskPlaces{pipeline_.task(), scoring, own_key() + warp_row_, query + own_query()});
    const Terms maximum = load_terms(pipeline_.terms(at).maximum);

    scores.for_each([&](float& score, int, int entry) {
      score = relative_weight(score, maximum.values[entry], scoring);
    });
    pin(scores);
  }

  SDPA_DEVICE void normalise(Scores& weights, Cursor at) const {
    const Terms factor = load_terms(pipeline_.terms(at).factor);
    weights.for_each([&](float& weight, int, int entry) { weight *= factor.values[entry]; });
  }

  SDPA_DEVICE void share(const Rounded& values, typename Tiles::WeightTile tile) const {
    const int row = own_key() + warp_row_ + lane_index() % 16;
    const std::uint32_t start = tile.vector_at(row, 2 * own_query() + lane_index() / 16 * 16);
#pragma unroll
    for (int step = 0; step < Rounded::steps; ++step) {
      ptx::store_matrices((start ^ step % 4 * step_bytes) + step / 4 * Tiles::WeightTile::panel_stride,
                          values.operands[step]);
    }
  }

  /// To the warp that adds it to the sums (backward_adder.cuh).
  SDPA_DEVICE void hand_over(QueryGradient& dq, Cursor at) const {
    const Cursor turn = pipeline_.dq_turn(group_, at);
    pin(dq);
    pipeline_.dq().await_free(turn);
    const int own = warp_row_ * strip_row_bytes + lane_index() * static_cast<int>(sizeof(float2));
#pragma unroll
    for (int entry = 0; entry < QueryGradient::entries; entry += 2) {
#pragma unroll
      for (int slot = 0; slot < 2; ++slot) {
        ptx::store_pair(pipeline_.dq_strip(group_, at, entry / 2) + own + slot * 8 * strip_row_bytes,
                        dq.values[slot][entry], dq.values[slot][entry + 1]);
      }
    }
    ptx::fence_async_proxy();
    pipeline_.dq().publish(turn);
  }

  template <int Columns>
  SDPA_DEVICE void store(const RegisterTile<16, Columns>& gradient, float factor, const Rows& rows,
                         std::int64_t width) const {
    const ForwardParams& params = arguments_.params.forward;
    const Sequence& sequence = pipeline_.task().sequence;
    const std::int64_t start =
        params.shape.ragged ? sequence.first_key * rows.row_stride : sequence.index * rows.batch_stride;
    const int column = own_column(Columns);
    T* const head = static_cast<T*>(rows.data) + start + pipeline_.task().kv_head * rows.head_stride + column;
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      const int key = pipeline_.task().first_key + own_key() + warp_row_ + row_of(slot);
      store_row(gradient.values[slot], factor, head + key * rows.row_stride,
                key < 0 ? 0 : static_cast<int>(width) - column);
    }
  }

  const FusedArguments& arguments_;
  BackwardPipeline<Tiles> pipeline_;
  int group_;
  int warp_row_;
  RegisterTile<16, Tiles::dk_columns> dk_;
  RegisterTile<16, Tiles::dv_columns> dv_;
};

}  // namespace sdpa::kernels::cuda::hopper
