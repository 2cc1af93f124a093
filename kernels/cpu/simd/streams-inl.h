// The products of decoding: a few query rows against keys and values that are read where they lie, with the
// features across the lanes. Memory is the limit, so each product fetches rows a little ahead of those it
// reads.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

/// Accumulators in a register tile.
constexpr int stream_sums = HWY_REGISTERS >= 32 ? 16 : 8;

/// How many rows to fetch ahead, and to read column by column: about 4 KiB. Further ahead, our fetching gets
/// in the way of the hardware's.
template <class Stored>
Index reach(const RowList& list) {
  return list.width * sizeof(Stored) > 256 ? stream_reach / 2 : stream_reach;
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

template <int height, int count>
HWY_INLINE void add_products(Matrix<float> queries, const Floats* keys, Floats* sums) {
  SDPA_UNROLLED
  for (int row = 0; row < height; ++row) {
    const Floats query = load(queries.row(row));
    SDPA_UNROLLED
    for (int key = 0; key < count; ++key)
      sums[row * count + key] = hn::MulAdd(query, keys[key], sums[row * count + key]);
  }
}

/// A tile past the last key repeats it, and its scores land in the row's padding.
template <class Stored, int height>
HWY_NOINLINE void score_rows(Matrix<float> queries, Index rows, const RowList& given, Matrix<float> scores) {
  constexpr int count = std::min(stream_sums / height, 4);
  const RowList keys = given;
  void* const* ahead = keys.rows + reach<Stored>(keys);
  const Index whole = keys.width / lanes<float> * lanes<float>;
  constexpr Index line = cache_line / sizeof(Stored);
  for (Index first = 0; first < keys.count; first += count) {
    const Stored* sources[count];
    SDPA_UNROLLED
    for (int key = 0; key < count; ++key)
      sources[key] = static_cast<const Stored*>(keys.rows[std::min(first + key, keys.count - 1)]);
    for (Index row = 0; row < rows; row += height) {
      Floats sums[height * count];
      Floats loaded[count];
      SDPA_UNROLLED
      for (Floats& sum : sums) sum = splat(0.0F);
      if (whole < keys.width) {
        SDPA_UNROLLED
        for (int key = 0; key < count; ++key)
          loaded[key] = load_part_as<float>(sources[key] + whole, keys.width - whole);
        add_products<height, count>(queries.from(row, whole), loaded, sums);
      }
      const auto step = [&](Index column) HWY_ATTR {
        SDPA_UNROLLED
        for (int key = 0; key < count; ++key) loaded[key] = load_as<float>(sources[key] + column);
        add_products<height, count>(queries.from(row, column), loaded, sums);
      };
      Index column = 0;
      for (; column + line <= whole; column += line) {
        SDPA_UNROLLED
        for (int key = 0; key < count; ++key) fetch(static_cast<const Stored*>(ahead[first + key]) + column);
        SDPA_UNROLLED
        for (Index part = 0; part < line; part += lanes<float>) step(column + part);
      }
      if (column < keys.width) {
        SDPA_UNROLLED
        for (int key = 0; key < count; ++key) fetch(static_cast<const Stored*>(ahead[first + key]) + column);
      }
      for (; column < whole; column += lanes<float>) step(column);
      float totals[height * count];
      SDPA_UNROLLED
      for (int sum = 0; sum < height * count; sum += 4)
        hn::StoreU(totals_of(sums + sum), hn::Full128<float>(), totals + sum);
      SDPA_UNROLLED
      for (Index at = 0; at < height; ++at)
        std::memcpy(scores.row(row + at) + first, totals + at * count, count * sizeof(float));
    }
  }
}

/// `partial` tiles are one vector wide, and hold the end of the row.
template <class Stored, int height, int vectors, bool partial = false>
HWY_INLINE void accumulate_tile(Matrix<float> weights, const RowList& values, Index column,
                                Matrix<float> to) {
  Floats sums[height * vectors];
  SDPA_UNROLLED
  for (Floats& sum : sums) sum = splat(0.0F);
  for (Index key = 0; key < values.count; ++key) {
    const Stored* source = static_cast<const Stored*>(values.rows[key]) + column;
    Floats loaded[vectors];
    SDPA_UNROLLED
    for (int vector = 0; vector < vectors; ++vector) {
      loaded[vector] = partial ? load_part_as<float>(source, values.width - column)
                               : load_as<float>(source + vector * lanes<float>);
    }
    SDPA_UNROLLED
    for (int row = 0; row < height; ++row) {
      const Floats factor = splat(weights.row(row)[key]);
      SDPA_UNROLLED
      for (int vector = 0; vector < vectors; ++vector)
        sums[row * vectors + vector] = hn::MulAdd(factor, loaded[vector], sums[row * vectors + vector]);
    }
  }
  SDPA_UNROLLED
  for (int sum = 0; sum < height * vectors; ++sum) {
    float* target = to.row(sum / vectors) + column + sum % vectors * lanes<float>;
    store(hn::Add(load(target), sums[sum]), target);
  }
}

template <class Stored, int height>
HWY_NOINLINE void accumulate_rows(Matrix<float> weights, Index rows, const RowList& values,
                                  Matrix<float> sums) {
  constexpr int vectors = std::min(stream_sums / height, 4);
  constexpr Index span = vectors * lanes<float>;
  // So few rows stay in the first cache from one tile to the next, whatever their stride.
  const Index stretch = reach<Stored>(values);
  const Index width = values.width;
  const Index tiles = (rows + height - 1) / height * ((width + span - 1) / span);
  const Index rows_per_tile = (stretch + tiles - 1) / tiles;
  for (Index first = 0; first < values.count; first += stretch) {
    const RowList part = values.part(first, std::min(stretch, values.count - first));
    void* const* ahead = part.rows + stretch;
    Lookahead lookahead{ahead, ahead + part.count, width * Index{sizeof(Stored)}, rows_per_tile};
    for (Index row = 0; row < rows; row += height) {
      const Matrix<float> factors = weights.from(row, first);
      Index column = 0;
      for (; column + span <= width; column += span) {
        fetch_some(lookahead);

        accumulate_tile<Stored, height, vectors>(factors, part, column, sums.from(row));
      }
      if (column < width) fetch_some(lookahead);
      for (; column + lanes<float> <= width; column += lanes<float>)
        accumulate_tile<Stored, height, 1>(factors, part, column, sums.from(row));
      if (column < width) accumulate_tile<Stored, height, 1, true>(factors, part, column, sums.from(row));
    }
  }
}

template <class Stored, int height>
constexpr StreamLoops stream_pair{score_rows<Stored, height>, accumulate_rows<Stored, height>};

template <class Stored>
StreamLoops streams_of_height(Index rows) {
  if (rows == 1) return stream_pair<Stored, 1>;
  return rows == 2 ? stream_pair<Stored, 2> : stream_pair<Stored, stream_rows>;
}

inline StreamLoops streams_for(Element element, Index rows) {
  if (element == Element::float16) return streams_of_height<hwy::float16_t>(rows);
  return element == Element::bfloat16 ? streams_of_height<hwy::bfloat16_t>(rows)
                                      : streams_of_height<float>(rows);
}

inline void score_stream(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores) {
  streams_for(keys.element, rows).score(queries, rows, keys, scores);
}

inline void accumulate_stream(Matrix<float> weights, Index rows, const RowList& values, Matrix<float> sums) {
  streams_for(values.element, rows).accumulate(weights, rows, values, sums);
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
