// The products of decoding from ggml's blocks through the dot product of bytes, for AVX-512 with VNNI. The
// cache is never converted. The other operand becomes a fixed-point number, and each of its bytes has its own
// product: three for a query, and two for a weight. It follows fixed-point-inl.h.
#include "kernels/cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

// Given the intrinsic, GCC copies and spills the sums at each step, and the loops take twice as long.
template <class U, class S>
HWY_INLINE void add_byte_products(U unsigned_bytes, S signed_bytes, Integers& sum) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
}

/// The same four signed bytes serve every lane.
HWY_INLINE void add_byte_products(Words unsigned_bytes, const std::byte* four, Integers& sum) {
  asm("vpdpbusd %2%{1to16%}, %1, %0"
      : "+v"(sum.raw)
      : "v"(unsigned_bytes.raw), "m"(*reinterpret_cast<const std::byte(*)[4]>(four)));
}

template <class Stored>
HWY_INLINE const Stored& block_of(const void* row, Index block) {
  return static_cast<const Stored*>(row)[block];
}

/// Equal parts of a vector, `skip` bytes after the scale of that block of rows that are `step` apart.
template <class Stored, int parts, class D = Tag<std::uint8_t>>
HWY_INLINE hn::Vec<D> load_rows(void* const* rows, Index step, Index block, Index skip = 0) {
  if constexpr (parts == 1) {
    return hn::LoadU(D(),
                     reinterpret_cast<const std::uint8_t*>(&block_of<Stored>(*rows, block).scale + 1) + skip);
  } else {
    return hn::Combine(D(),
                       load_rows<Stored, parts / 2, hn::Half<D>>(rows + parts / 2 * step, step, block, skip),
                       load_rows<Stored, parts / 2, hn::Half<D>>(rows, step, block, skip));
  }
}

/// Volatile, or they are inserted into a vector one by one, and the vector units are the limit.
template <class Stored, int count>
HWY_INLINE void gather_scales(void* const* rows, Index block, volatile std::uint16_t* to) {
  SDPA_UNROLLED
  for (int key = 0; key < count; ++key) to[key] = block_of<Stored>(rows[key], block).scale;
}

HWY_INLINE Floats load_scales(const std::uint16_t* from) {
  return from_float16(hn::LoadU(hn::RebindToUnsigned<HalfBits>(), from));
}

/// Enough to keep pace with one block of four rows.
template <class Stored>
HWY_INLINE void fetch_share(RowCursor<false>& cursor) {
  cursor.fetch_lines<(4 * sizeof(Stored) + cache_line - 1) / cache_line>();
}

constexpr int query_digits = 3;

/// 32 features of a query, in the room of as many floats. Zeros are a query of zeros.
struct FixedQuery {
  std::int8_t digits[query_digits][block_elements];  ///< In base 256, lowest first.
  std::int32_t starts[query_digits];                 ///< What undoes the bias that makes the keys unsigned.
  float unit;
  float unused[4];
};
static_assert(sizeof(FixedQuery) == block_elements * sizeof(float));

template <class Stored>
void pack_fixed_queries(const RowList& from, Matrix<float> to) {
  constexpr int bias = std::is_same_v<Stored, Q8Block> ? 128 : 8;
  const Tag<std::int32_t> tag;
  const hn::Rebind<std::int8_t, Tag<std::int32_t>> narrow_tag;
  widen<float>(from, to);
  for (Index row = 0; row < from.count; ++row) {
    for (float* at = to.row(row); at != to.row(row) + from.width; at += block_elements) {
      const Floats halves[2] = {load(at), load(at + lanes<float>)};
      const std::int32_t greatest =
          hn::ReduceMax(tag, hn::Max(magnitude_bits(halves[0]), magnitude_bits(halves[1])));
      // A power of two, so that all but the smallest features are exact.
      const std::int32_t exponent = std::max((greatest >> 23) - 21, 1);
      FixedQuery query{.unit = greatest >> 23 == 255 ? NAN : std::bit_cast<float>(exponent << 23)};
      const Floats inverse_unit = splat(std::bit_cast<float>((254 - exponent) << 23));
      for (Index half = 0; half < 2; ++half) {
        Integers rest = hn::NearestInt(hn::Mul(halves[half], inverse_unit));
        for (int place = 0; place < query_digits; ++place) {
          const Integers digit = hn::ShiftRight<24>(hn::ShiftLeft<24>(rest));
          rest = hn::ShiftRight<8>(hn::Sub(rest, digit));
          hn::StoreU(hn::DemoteTo(narrow_tag, digit), narrow_tag, query.digits[place] + half * lanes<float>);
          query.starts[place] -= bias * hn::ReduceSum(tag, digit);
        }
      }
      std::memcpy(at, &query, sizeof(query));
    }
  }
}

/// 16 bytes of 16 rows, with a row in each lane.
template <class Stored>
HWY_INLINE void load_transposed(void* const* rows, Index block, Index skip, Words (&square)[4]) {
  const Tag<std::uint32_t> tag;
  SDPA_UNROLLED
  for (int line = 0; line < 4; ++line)
    square[line] = as<std::uint32_t>(load_rows<Stored, 4>(rows + line, 4, block, skip));
  SDPA_UNROLLED
  for (int round = 0; round < 2; ++round) {
    const Words a = square[0], b = square[1], c = square[2], d = square[3];
    square[0] = hn::InterleaveLower(tag, a, c);
    square[1] = hn::InterleaveUpper(tag, a, c);
    square[2] = hn::InterleaveLower(tag, b, d);
    square[3] = hn::InterleaveUpper(tag, b, d);
  }
}

/// Adds one block's share of the scores of 16 keys, which lie across the lanes.
template <class Stored>
HWY_INLINE void score_block(Matrix<float> queries, void* const* keys, Index block,
                            Floats (&scores)[stream_rows]) {
  keys = opaque(keys);
  const std::byte* query[stream_rows];
  SDPA_UNROLLED
  for (int row = 0; row < stream_rows; ++row)
    query[row] = opaque(reinterpret_cast<const std::byte*>(queries.row(row) + block * block_elements));
  std::uint16_t scales[lanes<float>];
  gather_scales<Stored, lanes<float>>(keys, block, scales);
  Integers sums[stream_rows][query_digits];
  SDPA_UNROLLED
  for (int row = 0; row < stream_rows; ++row) {
    SDPA_UNROLLED
    for (int place = 0; place < query_digits; ++place)
      sums[row][place] =
          splat_four_bytes(query[row] + offsetof(FixedQuery, starts) + place * sizeof(std::int32_t));
  }
  const auto multiply_features = [&](Words four, Index feature) SDPA_INLINED {
    SDPA_UNROLLED
    for (int row = 0; row < stream_rows; ++row) {
      SDPA_UNROLLED
      for (int place = 0; place < query_digits; ++place)
        add_byte_products(four, query[row] + place * block_elements + feature, sums[row][place]);
    }
  };
  Words square[4];
  SDPA_UNROLLED
  for (Index half = 0; half < block_elements; half += 16) {
    constexpr bool nibbles = std::is_same_v<Stored, Q4Block>;
    if (half == 0 || !nibbles) load_transposed<Stored>(keys, block, half, square);
    SDPA_UNROLLED
    for (Index line = 0; line < 4; ++line) {
      const Words low = half == 0 ? square[line] : hn::ShiftRight<4>(square[line]);
      multiply_features(
          nibbles ? hn::And(low, splat(0x0f0f0f0fU)) : hn::Xor(square[line], splat(0x80808080U)),
          half + 4 * line);
    }
  }
  SDPA_UNROLLED
  for (int row = 0; row < stream_rows; ++row) {
    const Floats low = hn::ConvertTo(Tag<float>(), hn::Add(sums[row][0], hn::ShiftLeft<8>(sums[row][1])));
    const Floats whole = hn::MulAdd(hn::ConvertTo(Tag<float>(), sums[row][2]), splat(65536.0F), low);
    const Floats unit = as<float>(splat_four_bytes(query[row] + offsetof(FixedQuery, unit)));
    scores[row] = hn::MulAdd(hn::Mul(whole, load_scales(scales)), unit, scores[row]);
  }
}

template <class Stored>
void score_bytes(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores) {
  const Index blocks = keys.width / block_elements;
  for_each_stretch<Stored, lanes<float>, stream_reach>(
      keys, rows,
      [&](Index row, Index first, Index count, void* const* stretch, RowCursor<false>& cursor) SDPA_INLINED {
        Floats sums[stream_rows];
        SDPA_UNROLLED
        for (Floats& sum : sums) sum = splat(0.0F);
        for (Index block = 0; block < blocks; ++block) {
          for (int four = 0; four < 4; ++four) fetch_share<Stored>(cursor);
          score_block<Stored>(queries.from(row), stretch, block, sums);
        }
        SDPA_UNROLLED
        for (int at = 0; at < stream_rows; ++at)
          hn::StoreN(sums[at], Tag<float>(), scores.row(row + at) + first, count);
      });
}

/// Weights times one block's scales, in 16 bits of the greatest of `byte_stretch` keys, plus 2^15.
struct FixedWeights {
  /// The low bytes, and the high bytes.
  HWY_ALIGN std::uint8_t digits[stream_rows][2][byte_stretch];
  float units[stream_rows];
};

/// The vector whose bytes a lambda gives, from their positions.
template <class Of>
HWY_INLINE Bytes bytes_by(Of /*byte_at*/) {
  static constexpr auto bytes = [] {
    std::array<std::uint8_t, 64> all{};
    for (int at = 0; at < 64; ++at) all[at] = static_cast<std::uint8_t>(Of()(at));
    return all;
  }();
  return load(bytes.data());
}

HWY_INLINE Bytes pick(Bytes first, Bytes second, Bytes indices) {
  return hn::TwoTablesLookupLanes(first, second, hn::IndicesFromVec(Tag<std::uint8_t>(), indices));
}

HWY_NOINLINE inline void fix_weights(Matrix<float> weights, Index count, const std::uint16_t* scales,
                                     FixedWeights& to) {
  constexpr Index vectors = byte_stretch / lanes<float>;
  Floats products[stream_rows][vectors];
  Integers greatest[stream_rows];
  SDPA_UNROLLED
  for (Index at = 0; at < vectors; ++at) {
    const auto present = hn::FirstN(Tag<float>(), std::max<Index>(count - at * lanes<float>, 0));
    const Floats scale = load_scales(scales + at * lanes<float>);
    SDPA_UNROLLED
    for (int row = 0; row < stream_rows; ++row) {
      products[row][at] =
          hn::Mul(hn::MaskedLoad(present, Tag<float>(), weights.row(row) + at * lanes<float>), scale);
      const Integers magnitude = magnitude_bits(products[row][at]);
      greatest[row] = at == 0 ? magnitude : hn::Max(greatest[row], magnitude);
    }
  }
  float inverses[stream_rows];
  choose_weight_units(greatest, to.units, inverses);

  const Floats rounder = splat(0x1p23F + 0x1p15F);
  const Bytes low_then_high = bytes_by([](int at) { return at % 32 * 4 + at / 32; });
  SDPA_UNROLLED
  for (int row = 0; row < stream_rows; ++row) {
    const auto rounded = [&](Index at) SDPA_INLINED {
      const Floats units_of_weight =
          hn::MulAdd(products[row][at], splat(inverses[row]), load(dither.data() + at * lanes<float>));
      return as<std::uint8_t>(hn::Add(units_of_weight, rounder));
    };
    SDPA_UNROLLED
    for (Index at = 0; at < vectors; at += 2) {
      const hn::Half<Tag<std::uint8_t>> half;
      const Bytes both = pick(rounded(at), rounded(at + 1), low_then_high);
      hn::Store(hn::LowerHalf(both), half, to.digits[row][0] + at * lanes<float>);
      hn::Store(hn::UpperHalf(half, both), half, to.digits[row][1] + at * lanes<float>);
    }
  }
}

/// A block's two halves, signed, with a feature of four rows in each lane. Nibbles come out times 16.
template <class Stored>
HWY_INLINE void load_interleaved(void* const* rows, Index block, Bytes (&halves)[2]) {
  if constexpr (std::is_same_v<Stored, Q8Block>) {
    const Bytes first = load_rows<Stored, 2>(rows, 1, block),
                second = load_rows<Stored, 2>(rows + 2, 1, block);
    halves[0] = pick(first, second, bytes_by([](int at) { return at % 4 * 32 + at / 4; }));
    halves[1] = pick(first, second, bytes_by([](int at) { return at % 4 * 32 + at / 4 + 16; }));
  } else {
    const Bytes order = bytes_by([](int at) { return at % 4 * 16 + at / 4; });
    const Words both = as<std::uint32_t>(hn::TableLookupLanes(
        load_rows<Stored, 4>(rows, 1, block), hn::IndicesFromVec(Tag<std::uint8_t>(), order)));
    const auto high_nibbles = [](Words words) SDPA_INLINED {
      return as<std::uint8_t>(hn::Xor(hn::And(words, splat(0xf0f0f0f0U)), splat(0x80808080U)));
    };
    halves[0] = high_nibbles(hn::ShiftLeft<4>(both));
    halves[1] = high_nibbles(both);
  }
}

template <class Stored>
HWY_NOINLINE void accumulate_block(const FixedWeights& weights, void* const* values, Index count, Index block,
                                   RowCursor<false>& shared_cursor, Matrix<float> to) {
  RowCursor<false> cursor = shared_cursor;
  Integers sums[stream_rows][2][2], plain[2] = {splat(0), splat(0)};
  SDPA_UNROLLED
  for (int at = 0; at < stream_rows * 4; ++at) sums[at / 4][at / 2 % 2][at % 2] = splat(0);
  for (Index key = 0; key < count; key += 4) {
    fetch_share<Stored>(cursor);
    Bytes halves[2];
    load_interleaved<Stored>(values + key, block, halves);
    SDPA_UNROLLED
    for (int half = 0; half < 2; ++half) add_byte_products(splat<std::uint8_t>(1), halves[half], plain[half]);
    SDPA_UNROLLED
    for (int at = 0; at < stream_rows * 2; ++at) {
      const Integers digits = splat_four_bytes(weights.digits[at / 2][at % 2] + key);
      SDPA_UNROLLED
      for (int half = 0; half < 2; ++half)
        add_byte_products(digits, halves[half], sums[at / 2][half][at % 2]);
    }
  }
  shared_cursor = cursor;
  SDPA_UNROLLED
  for (int row = 0; row < stream_rows; ++row) {
    const Floats unit = splat(weights.units[row] / (std::is_same_v<Stored, Q4Block> ? 16 : 1));
    SDPA_UNROLLED
    for (int half = 0; half < 2; ++half) {
      const Integers biased = hn::Add(sums[row][half][0], hn::ShiftLeft<8>(sums[row][half][1]));
      const Floats sum = hn::ConvertTo(Tag<float>(), hn::Sub(biased, hn::ShiftLeft<15>(plain[half])));
      float* target = to.row(row) + block * block_elements + half * lanes<float>;
      store(hn::MulAdd(sum, unit, load(target)), target);
    }
  }
}

template <class Stored>
void accumulate_bytes(Matrix<float> weights, Index rows, const RowList& values, Matrix<float> sums) {
  const Index blocks = values.width / block_elements;
  for_each_stretch<Stored, byte_stretch, byte_stretch>(
      values, rows,
      [&](Index row, Index first, Index count, void* const* stretch, RowCursor<false>& cursor) SDPA_INLINED {
        // Each step of this pipeline is a block ahead of the next, so that none waits for the stores of
        // another.
        std::uint16_t scales[2][byte_stretch];
        FixedWeights fixed[2];
        for (Index block = -2; block < blocks; ++block) {
          if (block + 2 < blocks) gather_scales<Stored, byte_stretch>(stretch, block + 2, scales[block & 1]);
          if (block >= -1 && block + 1 < blocks)
            fix_weights(weights.from(row, first), count, scales[~block & 1], fixed[~block & 1]);
          if (block >= 0)
            accumulate_block<Stored>(fixed[block & 1], stretch, count, block, cursor, sums.from(row));
        }
      });
}

template <class Stored>
constexpr StreamLoops byte_stream_table{pack_fixed_queries<Stored>, score_bytes<Stored>,
                                        accumulate_bytes<Stored>};

#else

template <class Stored>
constexpr StreamLoops byte_stream_table{};

#endif

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
