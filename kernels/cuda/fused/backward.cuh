// The fused backward pass. With P recomputed from the forward pass's row statistics:
//   dP = dO V^T    dS = P * (dP - delta)    dQ = scale * dS K    dK = scale * dS^T Q    dV = P^T dO
//
// One kernel owns tiles of queries and streams keys, for dQ; a second owns tiles of keys and streams the
// queries of the whole head group, for dK and dV. That is seven products where atomic additions to dQ would
// need five, but every sum has one owner and a fixed order, so the gradients are the same in every run.
// As in the forward pass, each streamed tile loads while a product with the other is computed.
//
// Traffic: K and V once for each tile of queries that sees them; Q and dO once for each tile of keys.
#pragma once

#include "kernels/cuda/fused/scores.cuh"
#include "kernels/cuda/fused/selection.cuh"
#include "kernels/cuda/fused/softmax.cuh"
#include "kernels/cuda/fused/streamed_product.cuh"

namespace sdpa::kernels::cuda {

/// Shared memory, for both kernels: the operands of the scores, and of the weights' gradients.
template <class Tiles>
struct BackwardTiles {
  static constexpr int bytes = 2 * (Tiles::OwnedTile::bytes + Tiles::StreamedTile::bytes) +
                               Tiles::streamed * static_cast<int>(sizeof(RowTerms));

  typename Tiles::OwnedTile score_owned{shared_memory()};
  typename Tiles::OwnedTile gradient_owned{score_owned.end()};
  typename Tiles::StreamedTile score_streamed{gradient_owned.end()};
  typename Tiles::StreamedTile gradient_streamed{score_streamed.end()};
  RowTerms* terms = reinterpret_cast<RowTerms*>(gradient_streamed.end());
};

template <class Tiles>
FusedKernel describe_backward(Entry<FusedArguments> entry) {
  return Tiles::template describe<BackwardTiles<Tiles>::bytes>(entry);
}

/// Turns `scores` from products into P after dropout, less its keep_scale, and `gradients` from dP into dS.
/// terms(slot, entry) gives the query's RowTerms.
template <class Tiles, class Places, class Terms>
SDPA_DEVICE void differentiate(typename Tiles::Scores& scores, typename Tiles::Scores& gradients,
                               const Block<Tiles>& block, const Places& places, bool hides_any, Terms terms) {
  const Scoring& scoring = block.arguments.scoring;
  const DropoutMask<Tiles> dropout(block, places);
  dropout.apply(gradients, scoring.keep_scale);
  gradients.for_each([&](float& gradient, int slot, int entry) { gradient -= terms(slot, entry).delta; });
  rewrite_scores(scores, block, places,
                 [&](int slot, int entry, float derivative) { gradients.values[slot][entry] *= derivative; });
  if (hides_any) hide_invisible(scores, places);
  hide_dropped_blocks(scores, block, places);
  hide_unnamed_keys(scores, block, places);
  scores.for_each([&](float& score, int slot, int entry) {
    const RowStatistics row = terms(slot, entry).statistics;
    score = relative_weight(score, row.maximum, scoring) * row.factor;
    gradients.values[slot][entry] *= score;
  });
  dropout.apply(scores, 1);
}

/// Gathers the terms of a warp's queries, and saves them for the kernel that owns keys. Loads the dO tile.
///
/// Delta is the diagonal of dO O^T, summed exactly as dP will be. Where a row has one key, O is that key's V,
/// so the two cancel and the gradient is exactly zero however large the values.
template <class Tiles>
SDPA_DEVICE void prepare_terms(const Block<Tiles>& block, const BackwardTiles<Tiles>& tiles,
                               RowTerms (&terms)[Tiles::Scores::slots]) {
  using Square = RegisterTile<Tiles::warp_rows, Tiles::warp_rows>;
  const FusedArguments& arguments = block.arguments;
  const int first_row = block.first_query_row();
  const auto out = block.group_rows(block.params().out, block.value_dim());
  // O borrows Q's tile.
  const StreamedProduct<Tiles, typename Tiles::OwnedTile> product{
      tiles.gradient_owned, tiles.score_owned, block.group_rows(arguments.params.grad_out, block.value_dim()),
      first_row};
  product.load_owned();
  product.prefetch(out, first_row);
  await_tiles();
  const auto square = product.template compute<Square>(out, first_row, product.warp_row());
#pragma unroll
  for (int slot = 0; slot < Square::slots; ++slot) {
    terms[slot] = {{0, 0}, diagonal(square, slot), 0};
    const int row = first_row + product.warp_row() + row_of(slot);
    if (row >= block.group_height()) continue;
    const std::int64_t number = block.number_of(row);
    terms[slot].statistics = static_cast<const RowStatistics*>(block.params().row_statistics)[number];
    if (column_of(0) == 0 && block.first_column == 0) arguments.row_terms[number] = terms[slot];
  }
  __syncthreads();
}

template <class Tiles>
SDPA_DEVICE void differentiate_queries(const FusedArguments& arguments, Origin origin) {
  const Block<Tiles> block(arguments, origin);
  const ForwardParams& params = block.params();
  const int first_row = block.first_query_row();
  if (first_row >= block.group_height()) return;

  const Reach reach = block.reach_of_queries();
  const Span keys = reach.by_some;
  const auto k = block.key_rows(params.k, block.head_dim(), keys.end);
  const auto v = block.key_rows(params.v, block.value_dim(), keys.end);
  const BackwardTiles<Tiles> tiles;
  const StreamedProduct<Tiles> q_k{tiles.score_owned, tiles.score_streamed,
                                   block.group_rows(params.q, block.head_dim()), first_row};
  const StreamedProduct<Tiles> do_v{tiles.gradient_owned, tiles.gradient_streamed,
                                    block.group_rows(arguments.params.grad_out, block.value_dim()),
                                    first_row};
  RowTerms terms[Tiles::Scores::slots];
  prepare_terms(block, tiles, terms);

  const int first_key = next_key_tile(block, keys.begin, keys.end);
  if (first_key < keys.end) {
    q_k.load_owned();
    do_v.prefetch(v, first_key);
  }
  typename Tiles::Output dq;
#pragma unroll 1
  for (int key = first_key, next = 0; key < keys.end; key = next) {
    next = next_key_tile(block, key + Tiles::streamed, keys.end);
    await_tiles();
    q_k.prefetch(k, key);
    auto gradients = do_v.compute(v, key);

    await_tiles();
    if (next < keys.end) do_v.prefetch(v, next);
    auto scores = q_k.compute(k, key);
    if (q_k.warp_has_rows()) {
      differentiate(scores, gradients, block, QueryRowPlaces<Tiles>{block, first_row + q_k.warp_row(), key},
                    reach.hides_any(key, Tiles::streamed), [&](int slot, int) { return terms[slot]; });
    }
    q_k.accumulate(dq, gradients, k, key, block.first_column);
  }
  dq.scale(arguments.scoring.scale);
  const auto after = block.recomputed();
  after.store(dq, tiles.score_owned, after.group_rows(arguments.params.dq, after.head_dim()),
              after.first_query_row());
}

/// Starts to load the terms of one tile of a head's queries.
template <class Tiles>
SDPA_DEVICE void load_terms(const Block<Tiles>& block, RowTerms* terms, int head, int first_query, int end) {
  if (thread_index() >= Tiles::streamed) return;
  const int query = first_query + thread_index();
  ptx::copy_async(static_cast<std::uint32_t>(__cvta_generic_to_shared(terms + thread_index())),
                  block.arguments.row_terms + row_number(block.shape(), block.sequence, head, query),
                  query < end);
}

/// With an `Adder` (atomic_backward.cuh), this kernel computes dQ as well.
template <class Tiles, class Adder = void>
SDPA_DEVICE void differentiate_keys(const FusedArguments& arguments, Origin origin) {
  const Block<Tiles> block(arguments, origin);
  const ForwardParams& params = block.params();
  const int first_key = block.first_key();
  if (first_key >= block.kv_len()) return;

  const Reach reach = block.reach_of_keys();
  const Span queries = reach.by_some;
  const auto q_of = [&](int head) { return block.head_rows(params.q, block.head_dim(), head, queries.end); };
  const auto grad_out_of = [&](int head) {
    return block.head_rows(arguments.params.grad_out, block.value_dim(), head, queries.end);
  };
  // A server frees the pages before the window, and a weight of zero would not hide a NaN in them.
  const auto live_rows = [&](const Rows& rows, int width) {
    auto keys = block.key_rows(rows, width, block.kv_len());
    if (keys.in_runs) keys.first_live = block.keys_of(0).begin;
    return keys;
  };
  const BackwardTiles<Tiles> tiles;
  const StreamedProduct<Tiles> k_q{tiles.score_owned, tiles.score_streamed,
                                   live_rows(params.k, block.head_dim()), first_key};
  const StreamedProduct<Tiles> v_do{tiles.gradient_owned, tiles.gradient_streamed,
                                    live_rows(params.v, block.value_dim()), first_key};

  int head = block.first_head();
  int query = queries.begin;
  const int end_head = queries.begin < queries.end ? head + arguments.group.value : head;
  skip_query_tiles(block, queries, end_head, head, query);
  if (head < end_head) {
    k_q.load_owned();
    v_do.load_owned();
    v_do.prefetch(grad_out_of(head), query);
  }
  typename Tiles::Output dk;
  typename Tiles::Output dv;
#pragma unroll 1
  while (head < end_head) {
    await_tiles();
    k_q.prefetch(q_of(head), query);
    load_terms(block, tiles.terms, head, query, queries.end);
    auto gradients = v_do.compute(grad_out_of(head), query);

    await_tiles();
    auto weights = k_q.compute(q_of(head), query);
    if (k_q.warp_has_rows()) {
      differentiate(weights, gradients, block,
                    KeyRowPlaces<Tiles>{block, first_key + k_q.warp_row(), query, head},
                    reach.hides_any(query, Tiles::streamed),
                    [&](int, int entry) { return tiles.terms[column_of(entry)]; });
    }
    if constexpr (!std::is_void_v<Adder>) Adder::keep(block, gradients);
    v_do.accumulate(dv, weights, grad_out_of(head), query, block.first_column);

    const bool head_is_done = query + Tiles::streamed >= queries.end;
    int next_head = head_is_done ? head + 1 : head;
    int next_query = head_is_done ? queries.begin : query + Tiles::streamed;
    __syncthreads();
    skip_query_tiles(block, queries, end_head, next_head, next_query);
    if (next_head < end_head) v_do.prefetch(grad_out_of(next_head), next_query);
    k_q.accumulate(dk, gradients, q_of(head), query, block.first_column);
    if constexpr (!std::is_void_v<Adder>) Adder::add(block, tiles.score_owned, head, query, queries.end);
    head = next_head;
    query = next_query;
  }
  // dK passes through K's tile, all of which the other warps read for dQ.
  if constexpr (!std::is_void_v<Adder>) __syncthreads();
  dk.scale(arguments.scoring.scale);
  dv.scale(arguments.scoring.keep_scale);
  const auto after = block.recomputed();
  after.store(dk, tiles.score_owned, after.key_rows(arguments.params.dk, after.head_dim(), after.kv_len()),
              after.first_key());
  after.store(dv, tiles.gradient_owned,
              after.key_rows(arguments.params.dv, after.value_dim(), after.kv_len()), after.first_key());
}

}  // namespace sdpa::kernels::cuda
