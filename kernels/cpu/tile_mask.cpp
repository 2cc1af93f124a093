#include "kernels/cpu/tile_mask.hpp"

#include <cstring>

namespace sdpa::kernels::cpu {
namespace {

constexpr Index keys_per_flag = 8;
constexpr std::uint8_t some_shown = 1, some_biased = 2;

bool is_contiguous(const ForwardParams& params) {
  return params.mask.key_stride == 1 && params.shape.top_k == 0;
}

/// Whether any of one flag's entries is not zero.
template <class Bits>
bool has_any(const Bits* entries) {
  std::array<std::uint64_t, sizeof(Bits)> words;
  std::memcpy(words.data(), entries, sizeof words);
  std::uint64_t any = 0;
  for (const std::uint64_t word : words) any |= word;
  return any != 0;
}

}  // namespace

MaskSurvey::MaskSurvey(Arena& arena, const Shape& shape, Index rows, Index width)
    : width_(width), has_mask_(shape.mask != MaskType::none) {
  if (has_mask_)
    flags_ = arena.matrix<std::uint8_t>(divide_up(rows, width), divide_up(shape.kv_len, keys_per_flag));
}

void MaskSurvey::take(const ForwardParams& params, const QueryBlock& block, Range keys) {
  is_taken_ = has_mask_ && is_contiguous(params);
  for (Index first = 0; is_taken_ && first < block.size(); first += width_) {
    const Columns columns{params, block, first, std::min(width_, block.size() - first)};
    std::fill_n(flags_.row(first / width_), flags_.stride, 0);
    const Range seen = common_part(block.keys(first, columns.count), keys);
    const MaskType type = params.shape.mask;
    // The bits of minus infinity, and of zero.
    if (type == MaskType::boolean) take_rows<std::uint8_t>(columns, seen, 0, 1);
    if (type == MaskType::float16) take_rows<std::uint16_t>(columns, seen, 0xfc00, 0);
    if (type == MaskType::bfloat16) take_rows<std::uint16_t>(columns, seen, 0xff80, 0);
    if (type == MaskType::float32) take_rows<std::uint32_t>(columns, seen, 0xff800000, 0);
    if (type == MaskType::float64) take_rows<std::uint64_t>(columns, seen, 0xfff0000000000000, 0);
  }
}

template <class Bits>
void MaskSurvey::take_rows(const Columns& columns, Range keys, Bits hiding, Bits neutral) {
  // Long enough for the processor to see each row as a stream.
  constexpr Index stretch = 4096 / sizeof(Bits);
  std::array<Bits, stretch> shown, biased;
  for (Index first = keys.begin - keys.begin % keys_per_flag; first < keys.end; first += stretch) {
    const Index count = std::min(stretch, keys.end - first);
    std::fill_n(shown.begin(), round_up(count, keys_per_flag), 0);
    std::fill_n(biased.begin(), round_up(count, keys_per_flag), 0);
    const auto is_all_mixed = [&] {
      for (Index at = 0; at < count; at += keys_per_flag) {
        if (!has_any(&shown[at]) || !has_any(&biased[at])) return false;
      }
      return true;
    };
    const Bits* previous = nullptr;
    for (Index row = columns.first; row < columns.first + columns.count; ++row) {
      const auto* entries = static_cast<const Bits*>(mask_entry(columns.params, columns.block, row, first));
      if (entries == previous) continue;  // It is broadcast.
      previous = entries;
#pragma omp simd
      for (Index at = 0; at < count; ++at) {
        shown[at] |= entries[at] ^ hiding;
        biased[at] |= entries[at] ^ neutral;
      }
      if (is_all_mixed()) break;
    }
    std::uint8_t* flag = flags_.row(columns.first / width_) + first / keys_per_flag;
    for (Index at = 0; at < count; at += keys_per_flag)
      *flag++ = (has_any(&shown[at]) ? some_shown : 0) | (has_any(&biased[at]) ? some_biased : 0);
  }
}

Range MaskSurvey::shown(Index first_row, Range keys) const {
  if (!is_taken_) return keys;
  const std::uint8_t* flags = flags_.row(first_row / width_);
  Index first = keys.begin / keys_per_flag;
  Index end = divide_up(keys.end, keys_per_flag);
  while (first < end && (flags[first] & some_shown) == 0) ++first;
  while (first < end && (flags[end - 1] & some_shown) == 0) --end;
  return common_part({first * keys_per_flag, end * keys_per_flag}, keys);
}

bool MaskSurvey::changes_scores(Index first_row, Range keys) const {
  if (!is_taken_) return has_mask_;
  const std::uint8_t* flags = flags_.row(first_row / width_);
  return std::any_of(flags + keys.begin / keys_per_flag, flags + divide_up(keys.end, keys_per_flag),
                     [](std::uint8_t flag) { return (flag & some_biased) != 0; });
}

Range MaskSurvey::first_piece(const QueryBlock& block, Range keys, Index limit) const {
  for (;;) {
    const Range piece = block.first_cell(keys, limit);
    if (length_of(piece) <= 0) return {};
    for (Index first = 0; first < block.size(); first += width_) {
      if (length_of(shown(first, piece)) > 0) return piece;
    }
    keys.begin = piece.end;
  }
}

TileMask::TileMask(Arena& arena, const Shape& shape, const Tiling& tiling, Index width)
    : survey_(arena, shape, tiling.rows, width) {
  if (shape.mask != MaskType::none) rows_ = arena.matrix<float>(loops().floats.lanes, tiling.keys);
}

Range TileMask::select(const Columns& columns, Range packed) {
  keys_ = survey_.shown(columns.first, common_part(columns.block.keys(columns.first, columns.count), packed));
  if (length_of(keys_) == 0) return {};
  keys_.begin -= (keys_.begin - packed.begin) % 2;
  is_needed_ = survey_.changes_scores(columns.first, keys_);
  lookahead_ = {};
  if (is_needed_ && is_contiguous(columns.params)) {
    for (Index column = 0; column < columns.count; ++column)
      entries_[column] = mask_entry(columns.params, columns.block, columns.first + column, keys_.begin);
    lookahead_ = {entries_.data(), entries_.data() + columns.count,
                  length_of(keys_) * mask_bytes(columns.params.shape.mask)};
  }
  return relative_to(keys_, packed);
}

Lookahead* TileMask::lookahead(Index tiles) {
  if (lookahead_.next == nullptr) return nullptr;
  lookahead_.spread_over(tiles);
  return &lookahead_;
}

void TileMask::score(const Columns& columns, const Tile& tile, const ScoreRule<float>& rule,
                     float* derivatives) const {
  const bool scales_too = is_needed_ && rule.softcap == 0 && !columns.params.shape.alibi;
  if (!scales_too) columns.score(tile, keys_.begin, rule, derivatives);
  if (is_needed_) apply(columns, tile, scales_too ? rule.scale : 1);
  // Last, so that no bias brings a key back.
  columns.hide(tile, keys_.begin);
}

void TileMask::apply(const Columns& columns, const Tile& tile, float scale) const {
  const Loops& all = loops();
  const MaskType type = columns.params.shape.mask;
  for (Index column = 0; column < columns.count; column += all.floats.lanes) {
    const Index count = std::min(all.floats.lanes, columns.count - column);
    const Tile part{tile.scores.from(0, column), tile.keys, all.floats.lanes};
    std::array<void*, widest_panel> converted;
    RowList entries{entries_.data() + column, count, tile.keys, mask_element(type)};
    if (!is_contiguous(columns.params) || (type != MaskType::boolean && type != MaskType::float32)) {
      if (is_contiguous(columns.params) && type != MaskType::float64) {
        all.floats.widen(entries, rows_);
      } else {
        for (Index row = 0; row < count; ++row)
          gather_mask(columns.params, columns.block, columns.first + column + row, keys_, rows_.row(row));
      }
      for (Index row = 0; row < count; ++row) converted[row] = rows_.row(row);
      entries = {converted.data(), count, tile.keys, Element::float32};
    }
    all.tiles.mask(part, scale, entries);
  }
}

}  // namespace sdpa::kernels::cpu
