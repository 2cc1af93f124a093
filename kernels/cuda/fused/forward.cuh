// The fused forward pass, after FlashAttention-2.
//
// A block owns a tile of queries, each warp some of its rows, and streams the keys that they can see. Scores,
// the running softmax and the output stay in registers. V loads while Q K^T is computed, and the next K while
// the softmax and P V are, so one buffer each and two barriers a tile suffice.
//
// Traffic: Q and the output once; K and V once for each tile of queries that sees them.
//
// Quantised values enter the products as they are stored. The scales multiply the scores and the output.
//
// When there are too few tiles to fill the GPU, as in decoding, several blocks split each tile's keys, and
// `combine_splits` merges their results in a fixed order.
#pragma once

#include "kernels/cuda/fused/scores.cuh"
#include "kernels/cuda/fused/selection.cuh"
#include "kernels/cuda/fused/softmax.cuh"
#include "kernels/cuda/fused/streamed_product.cuh"
#include "kernels/cuda/log_sum.cuh"

namespace sdpa::kernels::cuda {

template <class Tiles>
FusedKernel describe_forward(Entry<FusedArguments> entry) {
  return Tiles::template describe<Tiles::OwnedTile::bytes + 2 * Tiles::StreamedTile::bytes>(entry);
}

/// What a row's weighted sum of V is multiplied by.
SDPA_DEVICE float output_factor(const FusedArguments& arguments, RowStatistics statistics) {
  return statistics.factor * arguments.scoring.keep_scale * scale_of(arguments.params.forward.v);
}

/// Writes what a query row leaves behind besides its output.
SDPA_DEVICE void record_row(const FusedArguments& arguments, const Sequence& sequence, int head, int query,
                            RowStatistics statistics, float sum) {
  const ForwardParams& params = arguments.params.forward;
  save_statistics(params, row_number(params.shape, sequence, head, query), statistics);
  if (params.shape.return_lse)
    store_log_sum(params, sequence, head, query, statistics.maximum * arguments.scoring.unit, sum);
}

/// The block's share of `keys`, in whole tiles. It may be empty.
template <class Tiles>
SDPA_DEVICE Span split_keys(const Block<Tiles>& block, Span keys) {
  const Divisor& splits = block.arguments.splits;
  const int tiles = divide_up(keys.end - keys.begin, Tiles::streamed);
  const int begin = keys.begin + splits.quotient(tiles * block.split) * Tiles::streamed;
  const int end = keys.begin + splits.quotient(tiles * (block.split + 1)) * Tiles::streamed;
  return {begin, min(end, keys.end)};
}

template <class Tiles, class Softmax>
SDPA_DEVICE void store_split(const Block<Tiles>& block, int warp_row, const Softmax& softmax,
                             const typename Tiles::Output& output) {
  const FusedArguments& arguments = block.arguments;
#pragma unroll
  for (int slot = 0; slot < Tiles::Output::slots; ++slot) {
    const PartialSoftmax partial = softmax.result(slot);
    const int row = warp_row + row_of(slot);
    if (row >= block.group_height()) continue;
    const std::int64_t index = block.number_of(row) * arguments.splits.value + block.split;
    if (column_of(0) == 0 && block.first_column == 0) arguments.partial_softmax[index] = partial;
    float* target =
        arguments.partial_out + index * arguments.partial_width + block.first_column + column_of(0);
#pragma unroll
    for (int column = 0; column < Tiles::slice; column += 8) {
      const float* pair = &output.values[slot][column / 4];
      if (block.first_column + column < arguments.partial_width) {
        *reinterpret_cast<float2*>(target + column) = {pair[0], pair[1]};
      }
    }
  }
}

template <class Tiles, class Softmax>
SDPA_DEVICE void normalise(const Block<Tiles>& block, int warp_row, const Softmax& softmax,
                           typename Tiles::Output& output) {
  float factors[Tiles::Output::slots];
#pragma unroll
  for (int slot = 0; slot < Tiles::Output::slots; ++slot) {
    const int row = warp_row + row_of(slot);
    const PartialSoftmax whole = softmax.result(slot);
    const RowStatistics statistics = complete_row(whole, block.arguments, block.head_of(row));
    factors[slot] = output_factor(block.arguments, statistics);
    if (row < block.group_height() && column_of(0) == 0 && block.first_column == 0) {
      record_row(block.arguments, block.sequence, block.head_of(row), block.query_of(row), statistics,
                 whole.sum);
    }
  }
  output.scale_rows(factors);
}

template <class Tiles, class Softmax>
SDPA_DEVICE void finish(const Block<Tiles>& block, const Softmax& softmax, typename Tiles::Output& output,
                        typename Tiles::OwnedTile staging) {
  const int warp_row = block.first_query_row() + Tiles::warp_row();
  if (warp_row >= block.group_height()) return;
  if (block.arguments.splits.value > 1) {
    store_split(block, warp_row, softmax, output);
  } else {
    normalise(block, warp_row, softmax, output);
    using T = typename Tiles::Element;
    const Element stored = std::is_same_v<T, float> ? block.shape().element : element_of<T>;
    block.store(output, staging, block.group_rows(block.params().out, block.value_dim(), stored),
                block.first_query_row());
  }
}

template <class Tiles>
SDPA_DEVICE void attend(const FusedArguments& arguments, Origin origin) {
  const Block<Tiles> block(arguments, origin);
  const ForwardParams& params = block.params();
  const int first_row = block.first_query_row();
  if (first_row >= block.group_height()) return;

  constexpr Element tile_element = element_of<typename Tiles::Element>;
  const Element query_element = Tiles::takes_any ? block.shape().query_element : tile_element;
  const Element cache_element = Tiles::has_options ? block.shape().cache_element : tile_element;
  const Element value_element = Tiles::takes_any ? block.shape().value_element : cache_element;
  // Teams share tiles of whole rows. If V lies in K, K's tile then serves both products, while the next loads
  // into V's.
  constexpr bool whole_rows = Tiles::teams > 1;
  const bool v_in_k = whole_rows && block.shape().shared_kv;

  const Reach reach = block.reach_of_queries();
  // Where keys are picked, `keys` and `key` count their slots.
  const PickedRows picked = block.picked_keys();
  const Span keys = split_keys(block, picked ? Span{0, picked.slots} : reach.by_some);
  const auto next_tile = [&](int from) {
    return picked ? next_picked_tile<Tiles>(picked, from, keys.end) : next_key_tile(block, from, keys.end);
  };
  const auto k = block.key_rows(params.k, block.head_dim(), keys.end, cache_element);
  const auto v = block.key_rows(params.v, block.value_dim(), keys.end, value_element);
  const typename Tiles::OwnedTile q_tile{shared_memory()};
  StreamedProduct<Tiles> q_k{
      q_tile, {q_tile.end()}, block.group_rows(params.q, block.head_dim(), query_element), first_row};
  typename Tiles::StreamedTile v_tile{q_k.streamed.end()};
  const int warp_row = first_row + q_k.warp_row();

  const int first_key = next_tile(keys.begin);
  if (first_key < keys.end) {
    q_k.load_owned();
    q_k.prefetch(k, first_key);
  }
  typename Tiles::Output output;
  OnlineSoftmax<Tiles::Output::slots> softmax;
#pragma unroll 1
  for (int key = first_key, next = 0; key < keys.end; key = next) {
    next = next_tile(key + Tiles::streamed);
    q_k.await(k);
    if (!v_in_k) {
      load_tile<Tiles::threads>(v_tile, v, key, whole_rows ? 0 : block.first_column);
    } else if (next < keys.end) {
      load_tile<Tiles::threads>(v_tile, k, next, 0);
    }
    auto scores = q_k.compute(k, key);

    if (v_in_k) {
      const auto loading = v_tile;
      v_tile = q_k.streamed;
      q_k.streamed = loading;
    } else {
      widen_tile<Tiles::threads>(v_tile, v);
      await_tiles();
      if (next < keys.end) q_k.prefetch(k, next);
    }
    if (!q_k.warp_has_rows() || (whole_rows && block.first_column >= v.width)) continue;
    const QueryRowPlaces<Tiles> places{block, warp_row, key, picked};
    if (Tiles::has_options && arguments.scaled) scores.scale(scale_of(params.q) * scale_of(params.k));
    rewrite_scores(scores, block, places, [](int, int, float) {});
    if (picked) {
      hide_empty_slots(scores, picked, key);
    } else if (reach.hides_any(key, Tiles::streamed)) {
      hide_invisible(scores, places);
    }
    hide_dropped_blocks(scores, block, places);
    softmax.update(scores, output, arguments.scoring);
    DropoutMask<Tiles>(block, places).apply(scores, 1);
    multiply(output, scores, v_tile, whole_rows ? block.first_column : 0, v.width - block.first_column);
  }

  // The output passes through Q's tile, which another team may still be reading.
  if (v_in_k) __syncthreads();
  finish(block.recomputed(), softmax, output, q_tile);
}

/// One block of max_splits threads for each (query, head, batch entry).
SDPA_DEVICE void combine_splits(const FusedArguments& arguments, Origin origin) {
  const ForwardParams& params = arguments.params.forward;
  const Shape& shape = params.shape;
  const Sequence sequence = sequence_at(params, origin.entry());
  const int query = static_cast<int>(blockIdx.x);
  if (query >= sequence.seq_len) return;
  const int splits = arguments.splits.value;
  const std::int64_t row = row_number(shape, sequence, origin.head(), query);

  __shared__ PartialSoftmax partials[max_splits];
  if (thread_index() < splits)
    partials[thread_index()] = arguments.partial_softmax[row * splits + thread_index()];
  __syncthreads();
  float maximum = -INFINITY;
#pragma unroll 4
  for (int split = 0; split < splits; ++split) maximum = fmaxf(maximum, partials[split].maximum);

  const std::int64_t out = query_offset(shape, params.out, sequence, origin.head(), query);
#pragma unroll 1
  for (int column = thread_index(); column < shape.value_dim; column += max_splits) {
    const float* values = arguments.partial_out + row * splits * arguments.partial_width + column;
    float sum = 0;
    float value = 0;
#pragma unroll 16
    for (int split = 0; split < splits; ++split) {
      const float weight =
          relative_weight(partials[split].maximum, usable_maximum(maximum), arguments.scoring);
      sum = fmaf(weight, partials[split].sum, sum);
      value = fmaf(weight, values[std::int64_t{split} * arguments.partial_width], value);
    }
    const RowStatistics statistics = complete_row({maximum, sum}, arguments, origin.head());
    if (column == 0) record_row(arguments, sequence, origin.head(), query, statistics, sum);
    store_element(shape.element, params.out.data, out + column, value * output_factor(arguments, statistics));
  }
}

}  // namespace sdpa::kernels::cuda
