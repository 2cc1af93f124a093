#include "kernels/cpu/flash_decode.hpp"

#include <cstdlib>

#include "kernels/cpu/decode_products.hpp"

namespace sdpa::kernels::cpu {
namespace {

static_assert(FlashDecode::most_rows % stream_rows == 0);

constexpr Index largest_bundle = 8;
constexpr Index key_unit = 32;

/// Enough for a row's softmax and the change from keys to values to cost little.
Index keys_per_block(const Shape& shape, Index bundle) {
  return std::min(Index{bundle == 1 ? 1024 : 256}, round_up(most_keys(shape), key_unit));
}

bool heads_innermost(const Rows& tensor) {
  return std::abs(tensor.row_stride) > std::abs(tensor.head_stride);
}

/// With the heads innermost each key is a stream of its own, so a turn takes few: about 4 KiB.
Index keys_per_turn(const ForwardParams& params) {
  const Shape& shape = params.shape;
  if (heads_innermost(params.k)) return bytes_of(params.k.element, shape.head_dim) > 256 ? 8 : 16;
  return round_up(dealt_streams * shape.page_size, key_unit);
}

/// Whether the order of these keys is nothing to the weights.
bool interchangeable(const Shape& shape, const QueryBlock& block, Range keys) {
  return !shape.alibi && shape.dropout == 0 && shape.mask == MaskType::none &&
         block[block.size() - 1].keys.begin <= keys.begin && keys.end <= block[0].keys.end;
}

}  // namespace

Tiling FlashDecode::tiling(const Shape& shape, int /*threads*/) {
  Index bundle = largest_bundle;
  while (shape.kv_heads % bundle != 0) --bundle;
  return {.rows = bundle * shape.seq_len * heads_per_group(shape), .blocks = 1, .bundle = bundle};
}

bool FlashDecode::bundles_pay(const ForwardParams& params) {
  if (params.shape.sparse_block != 0 || params.shape.top_k != 0) return false;
  const Index page_size = params.shape.page_size;
  return heads_innermost(params.k) ||
         (page_size != 0 && page_size * dealt_streams <= keys_per_block(params.shape, largest_bundle));
}

FlashDecode::FlashDecode(Arena& arena, const Shape& shape, const Tiling& tiling)
    : loops_(loops()),
      bundle_(tiling.bundle),
      key_block_(keys_per_block(shape, bundle_)),
      lister_(arena, key_block_),
      key_order_(arena.array<void*>(bundle_ * key_block_ + stream_overrun)),
      value_order_(arena.array<void*>(bundle_ * key_block_ + stream_overrun)),
      scorer_(arena, shape, key_block_),
      queries_(arena.matrix<float>(bundle_ * most_rows, shape.head_dim)),
      scores_(arena.matrix<float>(bundle_ * most_rows, key_block_)),
      value_sums_(arena.matrix<float>(bundle_ * most_rows, shape.value_dim)),
      block_sums_(arena.matrix<float>(bundle_ * most_rows, shape.value_dim)),
      softmaxes_(arena.array<Softmax<float>>(bundle_ * most_rows)) {}

template <class Use>
void FlashDecode::for_each_turn(const RowList& list, const Use& use) const {
  const Index keys = list.count / bundle_;
  for (Index first = 0; first < keys; first += turn_) {
    const Index count = std::min(turn_, keys - first);
    for (Index member = 0; member < bundle_; ++member)
      use(member, first, list.part(first * bundle_ + member * count, count));
  }
}

template <class Use>
void FlashDecode::for_each_row(const Job& job, const Use& use) const {
  const Index heads = heads_per_group(job.params.shape);
  if (bundle_ == 1) {
    for (Index row = 0; row < job.block.size(); ++row) use(row, row);
    return;
  }
  for (Index row = 0, query = 0; row < job.block.size(); ++query) {
    for (Index member = 0; member < bundle_; ++member) {
      for (Index head = 0; head < heads; ++head) use(row++, member * most_rows + query * heads + head);
    }
  }
}

RowList FlashDecode::reading_order(const ForwardParams& params, const QueryBlock& block, Range keys,
                                   const Rows& tensor, Index width, void** order) {
  const RowList first_head = lister_.list(params, block.group(), tensor, width, keys);
  const RowList list{order, bundle_ * first_head.count, width, first_head.element};
  const bool deal = interchangeable(params.shape, block, keys);
  const Index head_bytes = bytes_of(tensor.element, tensor.head_stride);
  for_each_turn(list, [&](Index member, Index first, const RowList& turn) {
    loops_.addresses.deal(first_head.rows + first, turn.count, deal ? turn.count / dealt_streams : 0,
                          member * head_bytes, order);
    order += turn.count;
  });
  std::fill_n(order, stream_overrun, queries_.data);
  return list;
}

void FlashDecode::attend(const Job& job) {
  const ForwardParams& params = job.params;
  const Shape& shape = params.shape;
  QueryBlock& block = job.block;
  const Index rows = block.size() / bundle_;
  DecodeProducts products(params, rows, length_of(block.keys()));
  const Operands& weights = products.weights();
  turn_ = bundle_ == 1 ? key_block_ : round_up(keys_per_turn(params), products.stretch());

  const Index padded_rows = round_up(rows, stream_rows);
  for (Index first = 0; first < bundle_ * most_rows; first += most_rows) {
    clear(queries_.from(first + rows), padded_rows - rows);
    clear(value_sums_.from(first), padded_rows);
  }
  const RowList queries = block.list(shape, params.q, shape.head_dim);
  const auto pack_query = [&](Index row, Index own_row) {
    products.pack_query(queries.part(row, 1), queries_.from(own_row));
  };
  for_each_row(job, pack_query);
  std::fill_n(softmaxes_, bundle_ * most_rows, no_keys<float>);

  const auto first_of = [&](Range keys) { return block.first_piece(keys, key_block_, key_block_); };
  const auto list_keys = [&](const QueryBlock& owner, Range keys) {
    return reading_order(params, owner, keys, params.k, shape.head_dim, key_order_);
  };
  Range part = first_of(job.keys);
  RowList keys = list_keys(block, part);
  for (bool is_first = true; length_of(part) > 0; is_first = false) {
    const RowList values = reading_order(params, block, part, params.v, shape.value_dim, value_order_);
    std::copy_n(value_order_, stream_overrun, key_order_ + keys.count);
    for_each_turn(keys, [&](Index member, Index first, const RowList& turn) {
      while (
          !products.score(queries_.from(member * most_rows), turn, scores_.from(member * most_rows, first)))
        for_each_row(job, pack_query);
    });
    for_each_row(job, [&](Index row, Index own_row) {
      update_softmax(job, row, own_row, part);
      if (weights.per_word == 1) return;
      const Matrix<float> own = scores_.from(own_row);
      weights.round_along({own, 1, round_up(length_of(part), loops_.floats.lanes)}, own);
    });

    part = first_of({part.end, job.keys.end});
    if (length_of(part) > 0) {
      keys = list_keys(block, part);
      std::copy_n(key_order_, stream_overrun, value_order_ + values.count);
    }
    const Matrix<float> sums = is_first ? value_sums_ : block_sums_;
    for (Index first = 0; first < bundle_ * most_rows && !is_first; first += most_rows)
      clear(sums.from(first), padded_rows);
    for_each_turn(values, [&](Index member, Index first, const RowList& turn) {
      products.accumulate(scores_.from(member * most_rows, first / weights.per_word), turn,
                          sums.from(member * most_rows));
    });
    if (is_first) continue;
    for_each_row(job, [&](Index /*row*/, Index own_row) {
      loops_.floats.blend(value_sums_.row(own_row), 1, block_sums_.row(own_row), 1,
                          round_up(shape.value_dim, loops_.floats.lanes));
    });
  }
  for_each_row(job, [&](Index row, Index own_row) {
    job.output.put(row, 1, value_sums_.from(own_row), softmaxes_ + own_row);
  });
}

void FlashDecode::update_softmax(const Job& job, Index row, Index own_row, Range keys) const {
  const Shape& shape = job.params.shape;
  const RowLoops<float>& floats = loops_.floats;
  float* scores = scores_.row(own_row);
  Softmax<float>& softmax = softmaxes_[own_row];
  scorer_.score(job.params, job.block, row, keys, scores);
  const Softmax<float> latest = floats.exponentiate(scores, round_up(length_of(keys), floats.lanes),
                                                    scorer_.exponent_factor(), softmax.maximum);
  scorer_.drop(shape, job.block, row, keys, scores);
  if (softmax.sum == 0) {
    softmax = latest;
    return;
  }
  const float factor = correction(softmax.maximum, latest.maximum, scorer_.exponent_factor());
  if (factor != 1) floats.scale(value_sums_.row(own_row), factor, round_up(shape.value_dim, floats.lanes));
  softmax = {latest.maximum, softmax.sum * factor + latest.sum};
}

}  // namespace sdpa::kernels::cpu
