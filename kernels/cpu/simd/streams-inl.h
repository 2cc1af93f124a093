// The products of decoding: a few query rows against keys and values that are read where they lie, with the
// features across the lanes. Memory is the limit, so each product fetches rows a little ahead of those it
// reads. It follows packing-inl.h.
#include "kernels/cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

/// Accumulators in a register tile.
constexpr int stream_sums = HWY_REGISTERS >= 32 ? 16 : 8;

/// Whether memory is the limit, and not arithmetic, when each row is used in so many passes. Rows are then
/// fetched only as far as the second cache, which keeps more reads in flight than the first.
template <class Stored, int passes>
constexpr bool waits_for_memory = passes == 1 && !is_block<Stored> && sizeof(Stored) > 1;

template <bool to_second_cache>
HWY_INLINE void fetch_ahead(const void* address) {
  __builtin_prefetch(address, 0, to_second_cache ? 2 : 3);
}

/// How many rows to fetch ahead, and to read column by column: 4 or 8 KiB, which covers the memory's latency.
template <class Stored, int passes>
Index reach(const RowList& list) {
  const Index bytes = bytes_in<Stored>(list.width) * (waits_for_memory<Stored, passes> ? 2 : 1);
  return bytes > 256 ? stream_reach / (bytes > 512 ? 4 : 2) : stream_reach;
}

/// A vector of words from neighbouring elements, `offset` after `from`. If `partial`, the row has only `left`
/// more.
template <class Stored, class Format, bool partial = false>
HWY_INLINE Floats load_along(const Stored* from, Index offset, Index left) {
  if constexpr (Format::per_word > 1) {
    return hn::BitCast(Tag<float>(),
                       partial ? load_part_as<Stored>(from + offset, left) : load(from + offset));
  } else if constexpr (partial) {
    return load_part_as<float>(from + offset, left);
  } else {
    return load_floats(from, offset);
  }
}

/// Elements that score_tiles reads for each fetch.
template <class Stored>
constexpr Index line_of = is_block<Stored> ? elements_in<Stored> : cache_line / Index{sizeof(Stored)};

/// Two vectors of bfloat16 widen in half the instructions as the even elements and the odd ones.
template <class Stored>
constexpr bool unzips = std::is_same_v<Stored, hwy::bfloat16_t>;

/// Whether two neighbouring vectors share the work of loading them.
template <class Stored>
constexpr bool loads_twins = unzips<Stored> || (std::is_same_v<Stored, E4M3> && lanes<float> == 8);

template <bool second>
HWY_INLINE Floats load_twin(const hwy::bfloat16_t* from) {
  const auto both = hn::LoadU(Tag<hwy::bfloat16_t>(), from);
  return second ? hn::PromoteOddTo(Tag<float>(), both) : hn::PromoteEvenTo(Tag<float>(), both);
}

template <bool second>
HWY_INLINE Floats load_twin(const E4M3* from) {
  const Tag<std::int16_t> wide;
  const auto both = e4m3_as_float16(wide, hn::LoadU(hn::Rebind<std::int8_t, Tag<std::int16_t>>(),
                                                    reinterpret_cast<const std::int8_t*>(from)));
  return from_float16(second ? hn::UpperHalf(HalfBits(), both) : hn::LowerHalf(HalfBits(), both));
}

/// As load_along, or one of two twins.
template <class Stored, class Format, bool partial>
HWY_INLINE Floats load_key(const Stored* from, Index offset, Index left) {
  if constexpr (loads_twins<Stored> && !partial) {
    const bool odd = offset / lanes<float> % 2 != 0;
    return odd ? load_twin<true>(from + offset - lanes<float>) : load_twin<false>(from + offset);
  } else {
    return load_along<Stored, Format, partial>(from, offset, left);
  }
}

/// Queries in the order in which score_tiles reads a key, which may unzip its whole cache lines.
template <class Stored, class Format>
void pack_queries(const RowList& from, Matrix<float> to) {
  if (Format::per_word > 1) return pair_along(from, to);
  widen<float>(from, to);
  if constexpr (scales_late<Stored>) {
    for (Index row = 0; row < from.count; ++row) {
      for (float* at = to.row(row); at != to.row(row) + from.width; at += lanes<float>)
        store(hn::Mul(load(at), splat(unscaled_unit<Stored>)), at);
    }
  }
  if (!unzips<Stored>) return;
  constexpr Index line = line_of<Stored>;
  for (Index row = 0; row < from.count; ++row) {
    for (Index column = 0; column < from.width / line * line; column += 2 * lanes<float>) {
      float* both = to.row(row) + column;
      const Floats low = load(both), high = load(both + lanes<float>);
      store(hn::ConcatEven(Tag<float>(), high, low), both);
      store(hn::ConcatOdd(Tag<float>(), high, low), both + lanes<float>);
    }
  }
}

/// Vectors of words from `column` on, of one row or, for pairs, of two. Two or more may be unzipped.
template <class Stored, class Format, bool partial, int vectors>
HWY_INLINE void load_across(const void* row, const void* next_row, Index column, Index left,
                            Floats (&words)[vectors]) {
  const Stored* first = stored_at<Stored>(row, column);
  if constexpr (loads_twins<Stored> && vectors > 1) {
    SDPA_UNROLLED
    for (int at = 0; at < vectors; at += 2) {
      words[at] = load_twin<false>(first + at * lanes<float>);
      words[at + 1] = load_twin<true>(first + at * lanes<float>);
    }
  } else if constexpr (Format::per_word == 1) {
    const Index within = vectors * lanes<float> % elements_in<Stored> == 0 ? 0 : column % elements_in<Stored>;
    SDPA_UNROLLED
    for (int at = 0; at < vectors; ++at)
      words[at] = load_along<Stored, Format, partial>(first, within + at * lanes<float>, left);
  } else {
    const Stored* second = static_cast<const Stored*>(next_row) + column;
    const Tag<Stored> tag;
    SDPA_UNROLLED
    for (int at = 0; at < vectors; at += 2) {
      const Index offset = at * lanes<float>;
      const auto low = partial ? load_part_as<Stored>(first, left) : load(first + offset);
      const auto high = partial ? load_part_as<Stored>(second, left) : load(second + offset);
      words[at] = hn::BitCast(Tag<float>(), hn::InterleaveWholeLower(tag, low, high));
      if (at + 1 < vectors)
        words[at + 1] = hn::BitCast(Tag<float>(), hn::InterleaveWholeUpper(tag, low, high));
    }
  }
}

template <class D>
HWY_INLINE hn::Vec128<float> add_blocks(D /*tag*/, hn::Vec<D> vector) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return vector;
  } else {
    const hn::Half<D> half;
    return add_blocks(half, hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

HWY_INLINE Floats add_interleaved(Floats left, Floats right) {
  return hn::Add(hn::InterleaveLower(Tag<float>(), left, right),
                 hn::InterleaveUpper(Tag<float>(), left, right));
}

/// The totals of four vectors.
HWY_INLINE hn::Vec128<float> totals_of(const Floats* sums) {
  return add_blocks(Tag<float>(),
                    add_interleaved(add_interleaved(sums[0], sums[2]), add_interleaved(sums[1], sums[3])));
}

/// Adds one block's share of a key's scores to every `step`-th of the sums.
template <int height, Index step, class Stored>
HWY_INLINE void score_unscaled(Matrix<float> queries, const Stored& block, Floats* sums) {
  Floats loaded[block_elements / lanes<float>];
  load_unscaled(block, loaded);
  SDPA_UNROLLED
  for (int row = 0; row < height; ++row) {
    Floats sum = hn::Mul(load(queries.row(row)), loaded[0]);
    SDPA_UNROLLED
    for (Index at = 1; at < std::ssize(loaded); ++at)
      sum = hn::MulAdd(load(queries.row(row) + at * lanes<float>), loaded[at], sum);
    sums[row * step] = hn::MulAdd(sum, scale_of(block), sums[row * step]);
  }
}

/// Scores `count` keys at a time, so `keys.count` is a multiple of that. Each of the `passes` over the
/// same keys fetches its share of the rows ahead.
template <class Stored, class Format, int height, int count, int passes>
HWY_NOINLINE void score_tiles(Matrix<float> queries, const RowList& keys, void* const* ahead,
                              Matrix<float> scores) {
  constexpr Index line = line_of<Stored>;
  constexpr Index stride = lanes<float> * Format::per_word;
  const Index width = keys.width;
  const Index lines = width / line;
  const Index total = keys.count;
  void* const* rows = keys.rows;
  for (Index first = 0; first < total; first += count) {
    Floats sums[height * count];
    SDPA_UNROLLED
    for (Floats& sum : sums) sum = splat(0.0F);
    const auto step = [&]<bool partial>(Index start, Index offset) SDPA_INLINED {
      const Index word = start / Format::per_word + offset / Format::per_word;
      Floats loaded[count];
      SDPA_UNROLLED
      for (int key = 0; key < count; ++key)
        loaded[key] = load_key<Stored, Format, partial>(stored_at<Stored>(rows[first + key], start), offset,
                                                        width - start - offset);
      SDPA_UNROLLED
      for (int row = 0; row < height; ++row) {
        const Floats query = load(queries.row(row) + word);
        SDPA_UNROLLED
        for (int key = 0; key < count; ++key)
          sums[row * count + key] = Format::multiply_add(query, loaded[key], sums[row * count + key]);
      }
    };
    const auto fetch_line = [&](Index index) HWY_ATTR {
      SDPA_UNROLLED
      for (int key = 0; key < count / passes; ++key)
        fetch_ahead<waits_for_memory<Stored, passes>>(
            stored_at<Stored>(ahead[first / passes + key], index * line));
    };
    for (Index index = 0; index < lines; ++index) {
      fetch_line(index);
      if constexpr (scales_late<Stored>) {
        SDPA_UNROLLED
        for (int key = 0; key < count; ++key) {
          score_unscaled<height, count>(queries.from(0, index * line),
                                        *stored_at<Stored>(rows[first + key], index * line), sums + key);
        }
      } else {
        SDPA_UNROLLED
        for (Index offset = 0; offset < line; offset += stride)
          step.template operator()<false>(index * line, offset);
      }
    }
    if constexpr (!is_block<Stored>) {
      if (HWY_UNLIKELY(lines * line < width)) {
        fetch_line(lines);
        for (Index offset = 0; lines * line + offset < width; offset += stride)
          step.template operator()<true>(lines * line, offset);
      }
    }
    float totals[height * count];
    SDPA_UNROLLED
    for (int sum = 0; sum < height * count; sum += 4)
      hn::StoreU(totals_of(sums + sum), hn::Full128<float>(), totals + sum);
    SDPA_UNROLLED
    for (Index row = 0; row < height; ++row)
      std::memcpy(scores.row(row) + first, totals + row * count, count * sizeof(float));
  }
}

template <class Stored, class Format, int height>
void score_rows(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores) {
  constexpr int count = std::min(stream_sums / height, 4);
  void* const* ahead = keys.rows + (rows <= height ? reach<Stored, 1>(keys) : reach<Stored, 2>(keys));
  const auto score = [&](const RowList& part, Index first) {
    if (rows <= height)
      return score_tiles<Stored, Format, height, count, 1>(queries, part, ahead + first,
                                                           scores.from(0, first));
    for (Index row = 0; row < rows; row += height) {
      score_tiles<Stored, Format, height, count, 2>(
          queries.from(row), part, ahead + first + (row > 0 ? part.count / 2 : 0), scores.from(row, first));
    }
  };
  const Index whole = keys.count / count * count;
  // Later rows find a short stretch of keys in the first cache.
  const Index stretch = rows > height ? 8 : whole;
  for (Index first = 0; first < whole; first += stretch)
    score(keys.part(first, std::min(stretch, whole - first)), first);
  if (whole == keys.count) return;
  // The last tile repeats the last key, whose further scores land in the rows' padding.
  void* last[count];
  for (Index key = 0; key < count; ++key) last[key] = keys.rows[std::min(whole + key, keys.count - 1)];
  score({last, count, keys.width, keys.element}, whole);
}

/// Fetches rows whole and in order, a few lines at a time. Memory serves that a tenth faster than it does the
/// same columns of one row after another.
template <bool to_second_cache>
class RowCursor {
 public:
  RowCursor(void* const* rows, Index count, Index bytes) : row_(rows), end_(rows + count), bytes_(bytes) {}

  template <int lines>
  HWY_INLINE void fetch_lines() {
    if (row_ == end_) return;
    SDPA_UNROLLED
    for (int line = 0; line < lines; ++line)
      fetch_ahead<to_second_cache>(static_cast<const char*>(*row_) + offset_ + line * cache_line);
    offset_ += lines * cache_line;
    if (offset_ < bytes_) return;
    offset_ = 0;
    ++row_;
  }

  /// Where rows are not whole tiles, the tiles' steps do not reach the last of them.
  HWY_INLINE void fetch_rest() {
    while (row_ != end_) fetch_lines<1>();
  }

 private:
  void* const* row_;
  void* const* end_;
  Index bytes_;
  Index offset_ = 0;
};

/// A `partial` tile holds the end of the row, which is at most one load.
template <class Stored, class Format, int height, int passes, int vectors, bool partial>
HWY_INLINE void accumulate_tile(Matrix<float> weights, const RowList& values,
                                RowCursor<waits_for_memory<Stored, passes>>& cursor, Index column,
                                Matrix<float> to) {
  constexpr Index per_word = Format::per_word;
  constexpr bool unscaled = scales_late<Stored> && vectors * lanes<float> == block_elements;
  Floats sums[height * vectors];
  SDPA_UNROLLED
  for (Floats& sum : sums) sum = splat(0.0F);
  const Index left = values.width - column;
  const auto step = [&](Index word, Index second) SDPA_INLINED {
    Floats loaded[vectors];
    Floats scale = splat(1.0F);
    if constexpr (unscaled) {
      const Stored& block = *stored_at<Stored>(values.rows[word], column);
      load_unscaled(block, loaded);
      scale = scale_of(block);
    } else {
      load_across<Stored, Format, partial>(values.rows[word * per_word], values.rows[second], column, left,
                                           loaded);
    }
    SDPA_UNROLLED
    for (int row = 0; row < height; ++row) {
      const Floats weight = splat(weights.row(row)[word]);
      const Floats factor = unscaled ? hn::Mul(weight, scale) : weight;
      SDPA_UNROLLED
      for (int vector = 0; vector < vectors; ++vector)
        sums[row * vectors + vector] =
            Format::multiply_add(factor, loaded[vector], sums[row * vectors + vector]);
    }
  };
  const Index words = values.count / per_word;
  // Fetching keeps pace with reading. Any faster, and memory would be swamped for a while and then idle.
  constexpr Index share = bytes_in<Stored>(vectors * lanes<float>) / passes;
  constexpr Index group = share > cache_line ? 1 : (2 * share > cache_line ? 2 : 4);
  Index word = 0;
  for (; word + group <= words; word += group) {
    SDPA_UNROLLED
    for (Index key = 0; key < per_word; ++key)
      cursor.template fetch_lines<(group * share + cache_line - 1) / cache_line>();
    SDPA_UNROLLED
    for (Index at = 0; at < group; ++at) step(word + at, (word + at) * per_word + per_word - 1);
  }
  for (; word < words; ++word) step(word, word * per_word + per_word - 1);
  // An odd last key is paired with itself, under a weight of zero.
  if (words * per_word < values.count) step(words, values.count - 1);
  if constexpr (unzips<Stored> && vectors > 1) {
    SDPA_UNROLLED
    for (int sum = 0; sum < height * vectors; sum += 2) {
      const Floats even = sums[sum];
      sums[sum] = hn::InterleaveWholeLower(Tag<float>(), even, sums[sum + 1]);
      sums[sum + 1] = hn::InterleaveWholeUpper(Tag<float>(), even, sums[sum + 1]);
    }
  }
  SDPA_UNROLLED
  for (int sum = 0; sum < height * vectors; ++sum) {
    float* target = to.row(sum / vectors) + column + sum % vectors * lanes<float>;
    store(hn::Add(load(target), unscaled ? hn::Mul(sums[sum], splat(unscaled_unit<Stored>)) : sums[sum]),
          target);
  }
}

template <class Stored, class Format, int height, int passes = 1>
HWY_NOINLINE void accumulate_rows(Matrix<float> weights, Index rows, const RowList& values,
                                  Matrix<float> sums) {
  constexpr int vectors = std::min(stream_sums / height, 4);
  constexpr int fewest =
      is_block<Stored> ? std::min<int>(vectors, elements_in<Stored> / lanes<float>) : Format::per_word;
  // So few rows stay in the first cache from one tile to the next.
  const Index stretch = reach<Stored, passes>(values);
  const Index width = values.width;
  for (Index first = 0; first < values.count; first += stretch) {
    const RowList part = values.part(first, std::min(stretch, values.count - first));
    const Matrix<float> factors = weights.from(0, first / Format::per_word);
    RowCursor<waits_for_memory<Stored, passes>> cursor(part.rows + stretch, part.count,
                                                       bytes_in<Stored>(width));
    const auto tiles = [&]<int span, bool partial>(Index column) SDPA_INLINED {
      for (Index row = 0; row < (passes == 1 ? 1 : rows); row += height) {
        accumulate_tile<Stored, Format, height, passes, span, partial>(factors.from(row), part, cursor,
                                                                       column, sums.from(row));
      }
    };
    Index column = 0;
    for (; column + vectors * lanes<float> <= width; column += vectors * lanes<float>)
      tiles.template operator()<vectors, false>(column);
    for (; column + fewest * lanes<float> <= width; column += fewest * lanes<float>)
      tiles.template operator()<fewest, false>(column);
    if constexpr (!is_block<Stored>) {
      if (column + lanes<float> < width) {
        tiles.template operator()<fewest, true>(column);
      } else if (column < width) {
        tiles.template operator()<1, true>(column);
      }
    }
    cursor.fetch_rest();
  }
}

template <class Stored, class Format>
void score_stream(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores) {
  if (rows == 1) return score_rows<Stored, Format, 1>(queries, rows, keys, scores);
  if (rows == 2) return score_rows<Stored, Format, 2>(queries, rows, keys, scores);
  score_rows<Stored, Format, stream_rows>(queries, rows, keys, scores);
}

template <class Stored, class Format>
void accumulate_stream(Matrix<float> weights, Index rows, const RowList& values, Matrix<float> sums) {
  if constexpr (Format::per_word == 1) {
    if (rows == 1) return accumulate_rows<Stored, Format, 1>(weights, rows, values, sums);
    if (rows == 2) return accumulate_rows<Stored, Format, 2>(weights, rows, values, sums);
  }
  if (rows <= stream_rows) return accumulate_rows<Stored, Format, stream_rows>(weights, rows, values, sums);
  accumulate_rows<Stored, Format, stream_rows, 2>(weights, rows, values, sums);
}

template <class Stored, class Format = Singles>
constexpr StreamLoops stream_table{pack_queries<Stored, Format>, score_stream<Stored, Format>,
                                   accumulate_stream<Stored, Format>};

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
