#include "kernels/cpu/scoring.hpp"

#include <hwy/base.h>

#include <array>

namespace sdpa::kernels::cpu {
namespace {

/// A finite entry stays finite, so that a row of the lowest float64 is not a row without keys.
template <class T, class Stored>
T bias_of(Stored entry) {
  if constexpr (std::is_same_v<Stored, std::uint8_t>) {
    return entry != 0 ? 0 : -std::numeric_limits<T>::infinity();
  } else if constexpr (std::is_same_v<Stored, double>) {
    constexpr double limit = std::numeric_limits<T>::max();
    return static_cast<T>(std::isfinite(entry) ? std::clamp(entry, -limit, limit) : entry);
  } else {
    return hwy::ConvertScalarTo<float>(entry);
  }
}

/// Calls use(tile, its first row, its first key) for all of it or, under top_k, for each key's row.
template <class Use>
void for_each_run(const Group& group, const Tile& tile, Index first_place, const Use& use) {
  const Index step = group.selected != nullptr ? 1 : tile.keys;
  for (Index row = 0; row < tile.keys; row += step)
    use(Tile{tile.scores.from(row), step, tile.columns}, row, group.key_at(first_place + row));
}

}  // namespace

void* mask_entry(const ForwardParams& params, const QueryBlock& block, Index row, Index key) {
  const Mask& mask = params.mask;
  const Index offset = block.group().sequence.index * mask.batch_stride + block[row].head * mask.head_stride +
                       block[row].query * mask.row_stride + key * mask.key_stride;
  return static_cast<std::byte*>(const_cast<void*>(mask.data)) + offset * mask_bytes(params.shape.mask);
}

template <class T>
void gather_mask(const ForwardParams& params, const QueryBlock& block, Index row, Range keys, T* to) {
  const auto gather = [&]<class Stored>() {
    const auto* from = static_cast<const Stored*>(mask_entry(params, block, row, 0));
    for (Index place = keys.begin; place < keys.end; ++place)
      *to++ = bias_of<T>(from[block.group().key_at(place) * params.mask.key_stride]);
  };
  const MaskType type = params.shape.mask;
  if (type == MaskType::boolean) gather.template operator()<std::uint8_t>();
  if (type == MaskType::float32) gather.template operator()<float>();
  if (type == MaskType::float16) gather.template operator()<hwy::float16_t>();
  if (type == MaskType::bfloat16) gather.template operator()<hwy::bfloat16_t>();
  if (type == MaskType::float64) gather.template operator()<double>();
}

template void gather_mask(const ForwardParams&, const QueryBlock&, Index, Range, float*);

template <class T>
RowScorer<T>::RowScorer(Arena& arena, const Shape& shape, Index capacity)
    : loops_(row_loops<T>()),
      rule_(score_rule<T>(shape)),
      mask_(shape.mask != MaskType::none || (shape.alibi && shape.top_k != 0) ? arena.array<T>(capacity)
                                                                              : nullptr),
      derivatives_(rule_.softcap != 0 ? arena.array<T>(capacity) : nullptr) {}

template <class T>
const T* RowScorer<T>::load_mask(const ForwardParams& params, const QueryBlock& block, Index row,
                                 Range keys) const {
  constexpr bool in_doubles = sizeof(T) == sizeof(double);
  const MaskType type = params.shape.mask;
  const bool is_contiguous = params.mask.key_stride == 1;
  const Index count = length_of(keys);
  void* const first = mask_entry(params, block, row, keys.begin);
  if (type == (in_doubles ? MaskType::float64 : MaskType::float32) && is_contiguous &&
      count % loops_.lanes == 0)
    return static_cast<const T*>(first);
  std::fill(mask_ + count, mask_ + round_up(count, loops_.lanes), T{0});
  if (is_contiguous && type == MaskType::boolean) {
    loops_.expand_mask(static_cast<const std::uint8_t*>(first), count, mask_);
  } else if (is_contiguous && in_doubles == (type == MaskType::float64)) {
    loops_.widen({&first, 1, count, mask_element(type)}, {mask_, 0});
  } else {
    gather_mask(params, block, row, keys, mask_);
  }
  return mask_;
}

template <class T>
const T* RowScorer<T>::gather_biases(const ForwardParams& params, const QueryBlock& block, Index row,
                                     Range keys) const {
  const Group& group = block.group();
  const T slope = params.shape.alibi ? params.alibi_slopes[block[row].head] : 0;
  const Index centre = block[row].query + group.sequence.centre_shift;
  std::fill_n(mask_, round_up(length_of(keys), loops_.lanes), T{0});
  gather_mask(params, block, row, keys, mask_);
  for (Index at = 0; at < length_of(keys); ++at)
    mask_[at] -= slope * static_cast<T>(std::abs(centre - group.selected[keys.begin + at]));
  return mask_;
}

template <class T>
void RowScorer<T>::score(const ForwardParams& params, const QueryBlock& block, Index row, Range keys,
                         T* products) const {
  const QueryRow& query = block[row];
  const Sequence& sequence = block.group().sequence;
  RowBias<T> bias{.visible = relative_to(query.keys, keys)};
  if (block.group().selected != nullptr) {
    if (mask_ != nullptr) bias.mask = gather_biases(params, block, row, keys);
  } else {
    if (params.shape.alibi) {
      bias.slope = params.alibi_slopes[query.head];
      bias.centre = static_cast<T>(query.query + sequence.centre_shift - keys.begin);
    }
    if (params.shape.mask != MaskType::none) bias.mask = load_mask(params, block, row, keys);
  }
  loops_.score(products, round_up(length_of(keys), loops_.lanes), rule_, bias, derivatives_);
}

template <class T>
void RowScorer<T>::drop(const Shape& shape, const QueryBlock& block, Index row, Range keys,
                        T* weights) const {
  if (shape.dropout == 0) return;
  const Group& group = block.group();
  const DropoutRow counter = dropout_row(shape, group.sequence.index, block[row].head, block[row].query);
  const std::uint32_t threshold = dropout_threshold(shape.dropout);
  if (group.selected == nullptr)
    return loops_.drop(weights, round_up(length_of(keys), loops_.lanes), counter, keys.begin, threshold);
  for (Index at = 0; at < length_of(keys); ++at) {
    if (!dropout_keeps(counter, group.selected[keys.begin + at], threshold)) weights[at] = 0;
  }
}

template class RowScorer<float>;
template class RowScorer<double>;

void Columns::score(const Tile& tile, Index first_key, const ScoreRule<float>& rule,
                    float* derivatives) const {
  const TileLoops& tiles = loops().tiles;
  if (params.shape.alibi) {
    std::array<float, widest_panel> slopes{}, centres{};
    for_each_run(block.group(), tile, first_key, [&](const Tile& run, Index first_row, Index key) {
      for (Index column = 0; column < count; ++column) {
        const QueryRow& row = block[first + column];
        slopes[column] = params.alibi_slopes[row.head];
        centres[column] = static_cast<float>(row.query + block.group().sequence.centre_shift - key);
      }
      tiles.score(run, rule, slopes.data(), centres.data(),
                  derivatives != nullptr ? derivatives + first_row * tile.scores.stride : nullptr);
    });
  } else if (rule.scale != 1 || rule.softcap != 0) {
    tiles.score(tile, rule, nullptr, nullptr, derivatives);
  }
}

void Columns::hide(const Tile& tile, Index first_key) const {
  const TileLoops& tiles = loops().tiles;
  const Range keys{first_key, first_key + tile.keys};
  const Range seen_by_all = relative_to({block[first + count - 1].keys.begin, block[first].keys.end}, keys);
  if (length_of(seen_by_all) == tile.keys) return;
  std::array<std::int32_t, widest_panel> begins{}, ends{};
  for (Index column = 0; column < count; ++column) {
    const Range visible = relative_to(block[first + column].keys, keys);
    begins[column] = static_cast<std::int32_t>(visible.begin);
    ends[column] = static_cast<std::int32_t>(visible.end);
  }
  tiles.hide(tile, {0, seen_by_all.begin}, begins.data(), ends.data());
  tiles.hide(tile, {seen_by_all.end, tile.keys}, begins.data(), ends.data());
}

void Columns::drop(const Tile& tile, Index first_key) const {
  const Shape& shape = params.shape;
  if (shape.dropout == 0) return;
  std::array<std::uint32_t, widest_panel> lows{}, highs{};
  for (Index column = 0; column < count; ++column) {
    const QueryRow& row = block[first + column];
    const DropoutRow counter = dropout_row(shape, block.group().sequence.index, row.head, row.query);
    lows[column] = counter.low;
    highs[column] = counter.high;
  }
  for_each_run(block.group(), tile, first_key, [&](const Tile& run, Index /*first_row*/, Index key) {
    loops().tiles.drop(run, lows.data(), highs.data(), key, dropout_threshold(shape.dropout));
  });
}

}  // namespace sdpa::kernels::cpu
