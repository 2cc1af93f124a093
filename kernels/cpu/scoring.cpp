#include "kernels/cpu/scoring.hpp"

#include <hwy/base.h>

#include <array>

namespace sdpa::kernels::cpu {
namespace {

/// A finite entry stays finite, so that a row of the lowest float64 is not a row without keys.
template <class T, class Stored>
void gather_mask(const Mask& mask, const void* first, Index count, T* to) {
  const auto* from = static_cast<const Stored*>(first);
  for (Index key = 0; key < count; ++key) {
    const Stored entry = from[key * mask.key_stride];
    if constexpr (std::is_same_v<Stored, std::uint8_t>) {
      to[key] = entry != 0 ? 0 : -std::numeric_limits<T>::infinity();
    } else if constexpr (std::is_same_v<Stored, double>) {
      constexpr double limit = std::numeric_limits<T>::max();
      to[key] = static_cast<T>(std::isfinite(entry) ? std::clamp(entry, -limit, limit) : entry);
    } else {
      to[key] = hwy::ConvertScalarTo<float>(entry);
    }
  }
}

}  // namespace

void* mask_entry(const ForwardParams& params, const QueryBlock& block, Index row, Index key) {
  const Mask& mask = params.mask;
  const Index offset = block.group().sequence.index * mask.batch_stride + block[row].head * mask.head_stride +
                       block[row].query * mask.row_stride + key * mask.key_stride;
  return static_cast<std::byte*>(const_cast<void*>(mask.data)) + offset * mask_bytes(params.shape.mask);
}

template <class T>
RowScorer<T>::RowScorer(Arena& arena, const Shape& shape, Index capacity)
    : loops_(row_loops<T>()),
      rule_(score_rule<T>(shape)),
      mask_(shape.mask != MaskType::none ? arena.array<T>(capacity) : nullptr),
      derivatives_(rule_.softcap != 0 ? arena.array<T>(capacity) : nullptr) {}

template <class T>
const T* RowScorer<T>::load_mask(const ForwardParams& params, void* first, Index count) const {
  constexpr MaskType own_type = sizeof(T) == sizeof(float) ? MaskType::float32 : MaskType::float64;
  if (params.shape.mask == own_type && params.mask.key_stride == 1 && count % loops_.lanes == 0)
    return static_cast<const T*>(first);
  convert_mask(params, first, count);
  return mask_;
}

template <class T>
void RowScorer<T>::convert_mask(const ForwardParams& params, void* first, Index count) const {
  const Mask& mask = params.mask;
  const auto load = [&]<class Stored>(Element element) {
    if (mask.key_stride != 1 || (sizeof(T) == sizeof(double)) != (element == Element::float64))
      return gather_mask<T, Stored>(mask, first, count, mask_);
    loops_.widen({&first, 1, count, element}, {mask_, 0});
  };
  std::fill(mask_ + count, mask_ + round_up(count, loops_.lanes), T{0});
  switch (params.shape.mask) {
    case MaskType::boolean:
      if (mask.key_stride != 1) return gather_mask<T, std::uint8_t>(mask, first, count, mask_);
      return loops_.expand_mask(static_cast<const std::uint8_t*>(first), count, mask_);
    case MaskType::float32:
      return load.template operator()<float>(Element::float32);
    case MaskType::float16:
      return load.template operator()<hwy::float16_t>(Element::float16);
    case MaskType::bfloat16:
      return load.template operator()<hwy::bfloat16_t>(Element::bfloat16);
    case MaskType::float64:
      return load.template operator()<double>(Element::float64);
    case MaskType::none:
      return;
  }
}

template <class T>
void RowScorer<T>::score(const ForwardParams& params, const QueryBlock& block, Index row, Range keys,
                         T* products) const {
  const QueryRow& query = block[row];
  const Sequence& sequence = block.group().sequence;
  RowBias<T> bias{.visible = relative_to(query.keys, keys)};
  if (params.shape.alibi) {
    bias.slope = params.alibi_slopes[query.head];
    bias.centre = static_cast<T>(query.query + sequence.centre_shift - keys.begin);
  }
  if (mask_ != nullptr)
    bias.mask = load_mask(params, mask_entry(params, block, row, keys.begin), length_of(keys));
  loops_.score(products, round_up(length_of(keys), loops_.lanes), rule_, bias, derivatives_);
}

template <class T>
void RowScorer<T>::drop(const Shape& shape, const QueryBlock& block, Index row, Range keys,
                        T* weights) const {
  if (shape.dropout == 0) return;
  loops_.drop(weights, round_up(length_of(keys), loops_.lanes),
              dropout_row(shape, block.group().sequence.index, block[row].head, block[row].query), keys.begin,
              dropout_threshold(shape.dropout));
}

template class RowScorer<float>;
template class RowScorer<double>;

void Columns::score(const Tile& tile, Index first_key, const ScoreRule<float>& rule,
                    float* derivatives) const {
  const TileLoops& tiles = loops().tiles;
  if (params.shape.alibi) {
    std::array<float, widest_panel> slopes{}, centres{};
    for (Index column = 0; column < count; ++column) {
      const QueryRow& row = block[first + column];
      slopes[column] = params.alibi_slopes[row.head];
      centres[column] = static_cast<float>(row.query + block.group().sequence.centre_shift - first_key);
    }
    tiles.score(tile, rule, slopes.data(), centres.data(), derivatives);
  } else if (rule.scale != 1 || rule.softcap != 0) {
    tiles.score(tile, rule, nullptr, nullptr, derivatives);
  }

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
  loops().tiles.drop(tile, lows.data(), highs.data(), first_key, dropout_threshold(shape.dropout));
}

}  // namespace sdpa::kernels::cpu
