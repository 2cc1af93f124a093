#include "kernels/cpu/tile_mask.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace sdpa::kernels::cpu {
namespace {

using Word = std::uint64_t;
constexpr Index word_bytes = sizeof(Word);
constexpr Index longest_look = 512;

/// A word's worth of entries that hide their keys, and of those that leave their scores alone.
struct EntryBits {
  Word hiding, neutral;
};

EntryBits entry_bits_of(MaskType type) {
  if (type == MaskType::boolean) return {0, 0x0101010101010101};
  if (type == MaskType::float16) return {0xfc00fc00fc00fc00, 0};
  if (type == MaskType::bfloat16) return {0xff80ff80ff80ff80, 0};
  return {type == MaskType::float32 ? 0xff800000ff800000 : 0xfff0000000000000, 0};
}

/// For up to longest_look keys: where any of some rows of the mask differs from each of those two.
class MaskSurvey {
 public:
  MaskSurvey(const Columns& columns, Range keys)
      : size_(mask_bytes(columns.params.shape.mask)), keys_(length_of(keys)) {
    const EntryBits bits = entry_bits_of(columns.params.shape.mask);
    const Index whole = keys_ * size_ / word_bytes;
    const Index rest = keys_ * size_ % word_bytes;
    std::fill_n(shown_.begin(), whole + 1, 0);
    std::fill_n(biased_.begin(), whole + 1, 0);
    const std::byte* previous = nullptr;
    for (Index row = columns.first; row < columns.first + columns.count; ++row) {
      const auto* const entries = static_cast<const std::byte*>(mask_entry(columns.params, columns.block, row, keys.begin));
      if (entries == previous) continue;  // Broadcast.
      const auto take = [&](Index at, Index bytes) {
        Word word = 0;
        std::memcpy(&word, entries + at * word_bytes, bytes);
        shown_[at] |= word ^ bits.hiding;
        biased_[at] |= word ^ bits.neutral;
      };
      for (Index at = 0; at < whole; ++at) take(at, word_bytes);
      if (rest > 0) take(whole, rest);
      // Further rows could change nothing.
      if (previous == nullptr && length_of(shown()) == keys_ && is_biased({0, keys_})) return;
      previous = entries;
    }
  }

  /// From the first key that a row sees to the last.
  Range shown() const {
    Range range{first_set(shown_, {0, keys_}), keys_};
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(shown_.data());
    Index end = keys_ * size_;
    while (end > range.begin * size_ && bytes[end - 1] == 0) --end;
    return {range.begin, divide_up(end, size_)};
  }
  bool is_biased(Range keys) const { return first_set(biased_, keys) < keys.end; }

 private:
  using Differences = std::array<Word, longest_look + 1>;

  /// The end of `keys` if there is none.
  Index first_set(const Differences& differences, Range keys) const {
    const Index first = keys.begin * size_;
    for (Index at = first / word_bytes; at * word_bytes < keys.end * size_; ++at) {
      const Index skipped = std::max<Index>(first - at * word_bytes, 0);
      if (const Word word = differences[at] >> (8 * skipped); word != 0)
        return std::min((at * word_bytes + skipped + std::countr_zero(word) / 8) / size_, keys.end);
    }
    return keys.end;
  }

  Index size_, keys_;
  Differences shown_, biased_;
};

bool can_be_surveyed(const ForwardParams& params) {
  return params.shape.mask != MaskType::none && params.mask.key_stride == 1;
}

/// Each row is a stream of its own, too many for the processor to follow.
void fetch_next_rows(const Columns& columns, Range keys) {
  const Index end = std::min(columns.block.size(), columns.first + 2 * columns.count);
  const Index bytes = length_of(keys) * mask_bytes(columns.params.shape.mask);
  for (Index row = columns.first + columns.count; row < end && columns.params.mask.row_stride != 0; ++row) {
    const auto* const entries = static_cast<const char*>(mask_entry(columns.params, columns.block, row, keys.begin));
    for (Index byte = 0; byte < bytes; byte += cache_line) __builtin_prefetch(entries + byte);
  }
}

}  // namespace

Range skip_hidden_keys(const Columns& columns, Range keys) {
  while (can_be_surveyed(columns.params) && length_of(keys) > 0) {
    const Range part{keys.begin, std::min(keys.end, keys.begin + cache_line)};
    if (length_of(MaskSurvey(columns, part).shown()) > 0) break;
    keys.begin = part.end;
  }
  return keys;
}

TileMask::TileMask(Arena& arena, const Shape& shape, Index keys, Index stride) {
  if (shape.mask == MaskType::none) return;
  rows_ = arena.matrix<float>(loops().floats.lanes, keys);
  biases_ = {arena.array<float>(Transposer<float>::height(keys) * stride), stride};
}

Range TileMask::select(const Columns& columns, Range packed, Index unit) {
  Range seen = relative_to(columns.block.keys(columns.first, columns.count), packed);
  if (length_of(seen) == 0) return seen;
  seen.begin -= seen.begin % unit;
  is_needed_ = columns.params.shape.mask != MaskType::none;
  if (!can_be_surveyed(columns.params) || length_of(seen) > longest_look) return seen;
  fetch_next_rows(columns, packed);
  const MaskSurvey survey(columns, {packed.begin + seen.begin, packed.begin + seen.end});
  Range shown = survey.shown();
  if (length_of(shown) == 0) return {};
  shown.begin -= shown.begin % unit;
  is_needed_ = survey.is_biased(shown);
  return {seen.begin + shown.begin, seen.begin + shown.end};
}

void TileMask::add_to(const Columns& columns, const Tile& tile, Index first_key) const {
  if (!is_needed_) return;
  const RowLoops<float>& floats = loops().floats;
  for (Index column = 0; column < tile.columns; column += floats.lanes) {
    const Index count = std::min(floats.lanes, columns.count - column);
    for (Index row = 0; row < count; ++row) {
      convert_mask(columns.params, mask_entry(columns.params, columns.block, columns.first + column + row, first_key),
                   tile.keys, rows_.row(row));
    }
    clear(rows_.from(count), floats.lanes - count);
    floats.transpose(rows_, floats.lanes, tile.keys, biases_.from(0, column));
  }
  // A full tile without gaps is one long row.
  const Index rows = tile.columns == tile.scores.stride ? 1 : tile.keys;
  const Index length = tile.keys / rows * tile.columns;
  for (Index row = 0; row < rows; ++row)
    floats.score(tile.scores.row(row), length, {}, {.visible = {0, length}, .mask = biases_.row(row)}, nullptr);
}

}  // namespace sdpa::kernels::cpu
