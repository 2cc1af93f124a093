// The loops of short_streams.hpp. A vector holds 16 integers of the cache, and each lane of a product sums
// two of them: neighbouring features of a key, or one feature of two values. It follows fixed-point-inl.h.
#include "kernels/cpu/short_streams.hpp"
#include "kernels/cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

using Shorts = Vector<std::int16_t>;
constexpr Index half_block = block_elements / 2;
static_assert(lanes<std::int16_t> == half_block);

template <class Stored>
constexpr bool has_nibbles = requires { &Stored::nibbles; };

HWY_INLINE Integers multiply_pairs(Shorts left, Shorts right) {
  return hn::WidenMulPairwiseAdd(Tag<std::int32_t>(), left, right);
}

HWY_INLINE Shorts widen_bytes(const std::int8_t* from) {
  return hn::PromoteTo(Tag<std::int16_t>(), hn::LoadU(hn::Full128<std::int8_t>(), from));
}

HWY_INLINE Bytes splat_eight_bytes(const void* from) {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, from, sizeof bytes);
  return as<std::uint8_t>(splat(bytes));
}

/// The integer that the low nibble of each byte stands for.
template <class Stored>
HWY_INLINE Vector<std::int8_t> integers_of(Bytes codes) {
  static constexpr std::int8_t less_eight[16] = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
  return hn::TableLookupBytes(
      hn::LoadDup128(Tag<std::int8_t>(), std::is_same_v<Stored, Q4Block> ? less_eight : doubled_codes),
      as<std::int8_t>(hn::And(codes, splat<std::uint8_t>(15))));
}

/// The upper half of the vector gets its high nibbles in place of the low ones.
HWY_INLINE Bytes low_then_high_nibbles(Bytes bytes) {
  HWY_ALIGN static constexpr std::uint32_t shifts[8] = {0, 0, 0, 0, 4, 4, 4, 4};
  return as<std::uint8_t>(hn::Shr(as<std::uint32_t>(bytes), load(shifts)));
}

/// What a block's integers are multiplied by, from the bits of its scale.
template <class Stored>
HWY_INLINE float integer_scale(std::uint32_t bits) {
  if constexpr (sizeof(Stored::scale) == 1) {
    return fp4_scales<Stored, -1>[bits];
  } else {
    return float16_values[bits];
  }
}

/// Whether the keys' size shows only in their blocks' scales. Under a tensor's own scale, they fill their
/// type.
template <class Stored>
constexpr bool sized_by_blocks = elements_in<Stored> == block_elements;

template <class Stored>
constexpr float greatest_integer = std::is_same_v<Stored, Q4Block> ? 8 : (has_nibbles<Stored> ? 12 : 128);

/// Calls use<height>() with the height of the tile that takes the first of `rows` rows.
template <class Use>
HWY_INLINE void with_height(Index rows, const Use& use) {
  if (rows > 2) return use.template operator()<stream_rows>();
  if (rows == 2) return use.template operator()<2>();
  use.template operator()<1>();
}

/// 32 features of a key. Nibbles come out times 256, as the even features and the odd ones.
template <class Stored>
HWY_INLINE void load_features(const Stored* from, Shorts (&to)[2]) {
  if constexpr (has_nibbles<Stored>) {
    Bytes codes;
    if constexpr (std::is_same_v<Stored, NvBlock>) {
      const Bytes both = hn::ConcatUpperLower(Tag<std::uint8_t>(), splat_eight_bytes(from[1].nibbles),
                                              splat_eight_bytes(from[0].nibbles));
      codes = hn::InterleaveLower(both, as<std::uint8_t>(hn::ShiftRight<4>(as<std::uint16_t>(both))));
    } else {
      codes = low_then_high_nibbles(hn::LoadDup128(Tag<std::uint8_t>(), from->nibbles));
    }
    const Shorts pairs = as<std::int16_t>(integers_of<Stored>(codes));
    to[0] = hn::ShiftLeft<8>(pairs);
    to[1] = hn::And(pairs, splat<std::int16_t>(-256));
  } else if constexpr (is_block<Stored>) {
    load_features(from->integers, to);
  } else {
    to[0] = widen_bytes(from);
    to[1] = widen_bytes(from + half_block);
  }
}

/// A query's integers take half of its row, and their unit follows them.
HWY_INLINE float& query_unit(float* query, Index width) { return query[width / 2]; }

template <class Stored>
float pack_short_query(const RowList& from, Matrix<float> to) {
  const Tag<std::int16_t> tag;
  widen<float>(from, to);
  Integers greatest = splat(0);
  for (Index at = 0; at < from.width; at += lanes<float>)
    greatest = hn::Max(greatest, magnitude_bits(load(to.data + at)));
  // A power of two, so that all but the smallest features are exact.
  const std::int32_t exponent = std::max((hn::ReduceMax(Tag<std::int32_t>(), greatest) >> 23) - 14, 9);
  const float unit = std::bit_cast<float>(exponent << 23);
  const Floats inverse_unit = splat(std::bit_cast<float>((254 - exponent) << 23));
  Floats squared_errors = splat(0.0F);
  const auto round = [&](Index at) SDPA_INLINED {
    const Floats exact = hn::Mul(load(to.data + at), inverse_unit);
    const Integers rounded = hn::Min(hn::NearestInt(exact), splat(32767));
    const Floats error = hn::Sub(exact, hn::ConvertTo(Tag<float>(), rounded));
    squared_errors = hn::MulAdd(error, error, squared_errors);
    return rounded;
  };
  for (Index at = 0; at < from.width; at += block_elements) {
    const Integers quarters[4] = {round(at), round(at + 8), round(at + 16), round(at + 24)};
    const Shorts low = hn::OrderedDemote2To(tag, quarters[0], quarters[1]);
    const Shorts high = hn::OrderedDemote2To(tag, quarters[2], quarters[3]);
    store(as<float>(has_nibbles<Stored> ? hn::ConcatEven(tag, high, low) : low), to.data + at / 2);
    store(as<float>(has_nibbles<Stored> ? hn::ConcatOdd(tag, high, low) : high),
          to.data + at / 2 + lanes<float>);
  }
  query_unit(to.data, from.width) = has_nibbles<Stored> ? unit / 256 : unit;
  return std::sqrt(hn::ReduceSum(Tag<float>(), squared_errors)) * unit;
}

/// The totals of eight vectors.
HWY_INLINE Floats totals_of_eight(const Floats* sums) {
  const auto of_four = [](const Floats* four) SDPA_INLINED {
    return add_interleaved(add_interleaved(four[0], four[2]), add_interleaved(four[1], four[3]));
  };
  const Floats low = of_four(sums), high = of_four(sums + 4);
  return hn::Add(hn::ConcatUpperLower(Tag<float>(), high, low),
                 hn::ConcatLowerUpper(Tag<float>(), high, low));
}

/// One key's products with `height` queries, still spread over the lanes. `greatest` keeps the greatest of
/// its scales' unsigned bits.
template <class Stored, int height>
HWY_INLINE void multiply_key(Matrix<float> queries, const Stored* key, const Stored* ahead, Index width,
                             std::uint32_t& greatest, Floats (&sums)[height]) {
  constexpr Index step = block_elements / elements_in<Stored>;
  Integers whole_sums[height];
  SDPA_UNROLLED
  for (int row = 0; row < height; ++row) {
    sums[row] = splat(0.0F);
    whole_sums[row] = splat(0);
  }
  const auto scale_of_block = [&](const auto& block) SDPA_INLINED {
    if constexpr (sized_by_blocks<Stored>) {
      greatest = std::max(greatest, block.scale & 0x7fffU);
      asm("" : "+r"(greatest));  // Or it moves to the vector units, which are the limit.
    }
    return splat(integer_scale<Stored>(block.scale));
  };
  const float* const end = queries.data + width / 2;
  const float* query = queries.data;
  do {
    fetch(ahead);
    Shorts features[2];
    load_features(key, features);
    Floats scales[2];
    if constexpr (is_block<Stored>) {
      scales[0] = scale_of_block(key[0]);
      if constexpr (step == 2) scales[1] = scale_of_block(key[1]);
    }
    SDPA_UNROLLED
    for (int row = 0; row < height; ++row) {
      const float* own = query + row * queries.stride;
      const Integers sum = hn::Add(multiply_pairs(features[0], as<std::int16_t>(load(own))),
                                   multiply_pairs(features[1], as<std::int16_t>(load(own + lanes<float>))));
      if constexpr (is_block<Stored>) {
        const Floats scale = step == 1 ? scales[0] : hn::ConcatUpperLower(Tag<float>(), scales[1], scales[0]);
        sums[row] = hn::MulAdd(hn::ConvertTo(Tag<float>(), sum), scale, sums[row]);
      } else {
        whole_sums[row] = hn::Add(whole_sums[row], sum);
      }
    }
    key += step;
    ahead += step;
    query += half_block;
  } while (query != end);
  fetch(reinterpret_cast<const std::byte*>(ahead) - 1);
  SDPA_UNROLLED
  for (int row = 0; row < (is_block<Stored> ? 0 : height); ++row)
    sums[row] = hn::ConvertTo(Tag<float>(), whole_sums[row]);
}

/// Scores a vector's worth of keys, and returns the greatest of their scales' unsigned bits.
template <class Stored, int height>
HWY_NOINLINE std::uint32_t score_short_tile(Matrix<float> queries, void* const* keys, void* const* ahead,
                                            Index width, Matrix<float> scores) {
  Floats products[height][lanes<float>];
  std::uint32_t greatest = 0;
  for (Index key = 0; key < lanes<float>; ++key) {
    Floats sums[height];
    multiply_key(queries, static_cast<const Stored*>(keys[key]), static_cast<const Stored*>(ahead[key]),
                 width, greatest, sums);
    SDPA_UNROLLED
    for (int row = 0; row < height; ++row) products[row][key] = sums[row];
  }
  SDPA_UNROLLED
  for (int row = 0; row < height; ++row)
    store(hn::Mul(totals_of_eight(products[row]), splat(query_unit(queries.row(row), width))),
          scores.row(row));
  return greatest;
}

template <class Stored>
float score_shorts(Matrix<float> queries, Index rows, const RowList& keys, Matrix<float> scores) {
  std::uint32_t greatest = 0;
  void* padded[lanes<float>];
  for (Index first = 0; first < keys.count; first += lanes<float>) {
    void* const* tile = padded_part(keys, first, padded);
    for (Index row = 0; row < rows; row += stream_rows) {
      with_height(rows - row, [&]<int height>() SDPA_INLINED {
        greatest = std::max(greatest, score_short_tile<Stored, height>(queries.from(row), tile,
                                                                       keys.rows + first + stream_reach,
                                                                       keys.width, scores.from(row, first)));
      });
    }
  }
  if constexpr (sized_by_blocks<Stored>) return integer_scale<Stored>(greatest) * greatest_integer<Stored>;
  return greatest_integer<Stored> * (std::is_same_v<Stored, NvBlock> ? 448 / 2 : 1);
}

/// Weights times one block's scales, in 16 bits of the greatest of `byte_stretch` keys. In each 16 keys, the
/// first eight are paired with the others.
struct ShortWeights {
  HWY_ALIGN std::int32_t pairs[stream_rows][byte_stretch / 2];
  float units[stream_rows];
};

/// How many blocks' weights are rounded side by side, since each is a long chain of dependent steps.
constexpr Index rounded_blocks = 4;

/// The scales of `blocks` blocks from `first` on, in each value of a stretch.
template <class Stored>
HWY_INLINE void gather_scales(void* const* values, Index first, Index blocks, float (*to)[byte_stretch]) {
  for (Index key = 0; key < byte_stretch; key += 8) {
    const Stored* rows[8];
    SDPA_UNROLLED
    for (Index at = 0; at < 8; ++at) rows[at] = static_cast<const Stored*>(values[key + at]) + first;
    for (Index block = 0; block < blocks; ++block) {
      const auto bits = [&](Index at) SDPA_INLINED { return rows[at][block].scale; };
      if constexpr (sizeof(Stored::scale) > 1) {
        store(from_float16(hn::Dup128VecFromValues(hn::Full128<std::uint16_t>(), bits(0), bits(1), bits(2),
                                                   bits(3), bits(4), bits(5), bits(6), bits(7))),
              to[block] + key);
      } else if constexpr (std::is_same_v<Stored, NvBlock>) {
        const hn::Full64<std::uint8_t> eight;
        auto bytes = hn::Zero(eight);
        SDPA_UNROLLED
        for (Index at = 0; at < 8; ++at) bytes = hn::InsertLane(bytes, at, bits(at));
        // The conversion gives a 256th, and the integers are twice the codes' values.
        const Floats scales = convert<float, E4M3>(hn::BitCast(hn::Full64<std::int8_t>(), bytes));
        store(hn::Mul(scales, splat(128.0F)), to[block] + key);
      } else {
        const auto scale = [&](Index at) SDPA_INLINED { return integer_scale<Stored>(bits(at)); };
        const hn::Full128<float> four;
        SDPA_UNROLLED
        for (Index at = 0; at < 8; at += 4)
          hn::Store(hn::Dup128VecFromValues(four, scale(at), scale(at + 1), scale(at + 2), scale(at + 3)),
                    four, to[block] + key + at);
      }
    }
  }
}

template <int height>
HWY_NOINLINE void round_weights(Matrix<float> weights, const float (*scales)[byte_stretch], Index blocks,
                                ShortWeights* to) {
  constexpr Index vectors = byte_stretch / lanes<float>;
  Floats products[rounded_blocks][height][vectors];
  float inverses[rounded_blocks][stream_rows];
  for (Index block = 0; block < blocks; ++block) {
    Integers greatest[stream_rows] = {splat(0), splat(0), splat(0), splat(0)};
    SDPA_UNROLLED
    for (Index at = 0; at < vectors; ++at) {
      const Floats scale = load(scales[block] + at * lanes<float>);
      SDPA_UNROLLED
      for (Index row = 0; row < height; ++row) {
        const Floats product = hn::Mul(load(weights.row(row) + at * lanes<float>), scale);
        products[block][row][at] = product;
        greatest[row] = at == 0 ? magnitude_bits(product) : hn::Max(greatest[row], magnitude_bits(product));
      }
    }
    choose_weight_units(greatest, to[block].units, inverses[block]);
  }
  for (Index block = 0; block < blocks; ++block) {
    SDPA_UNROLLED
    for (Index row = 0; row < height; ++row) {
      const Floats inverse = splat(inverses[block][row]);
      // Adding this rounds to a whole number, and leaves that in the low bits.
      const auto rounded = [&](Index at) SDPA_INLINED {
        const Floats in_units =
            hn::MulAdd(products[block][row][at], inverse, load(dither.data() + at * lanes<float>));
        return as<std::int32_t>(hn::Add(in_units, splat(0x1.8p23F)));
      };
      SDPA_UNROLLED
      for (Index at = 0; at < vectors; at += 2) {
        const Shorts both =
            hn::OddEven(as<std::int16_t>(hn::ShiftLeft<16>(rounded(at + 1))), as<std::int16_t>(rounded(at)));
        store(as<std::int32_t>(both), to[block].pairs[row] + at / 2 * lanes<float>);
      }
    }
  }
}

/// 16 features of two values, `offset` bytes into their rows, in an order that add_in_order undoes.
template <class Stored>
HWY_INLINE void load_two_values(const void* first, const void* second, Index offset, Shorts (&to)[2]) {
  const Tag<std::int16_t> tag;
  const auto* one = static_cast<const std::int8_t*>(first) + offset;
  const auto* other = static_cast<const std::int8_t*>(second) + offset;
  if constexpr (has_nibbles<Stored>) {
    const Shorts both = hn::InterleaveLower(as<std::int16_t>(splat_eight_bytes(one)),
                                            as<std::int16_t>(splat_eight_bytes(other)));
    const auto integers = integers_of<Stored>(low_then_high_nibbles(as<std::uint8_t>(both)));
    // One times each even byte, and zero times each odd one.
    to[0] = hn::SatWidenMulPairwiseAdd(tag, as<std::uint8_t>(splat<std::int16_t>(1)), integers);
    to[1] = hn::ShiftRight<8>(as<std::int16_t>(integers));
  } else {
    to[0] = hn::InterleaveLower(tag, widen_bytes(one), widen_bytes(other));
    to[1] = hn::InterleaveUpper(tag, widen_bytes(one), widen_bytes(other));
  }
}

/// Adds the sums of one half of a block, times `unit`, to the block's columns.
template <class Stored>
HWY_INLINE void add_in_order(const Integers (&sums)[2], float unit, Index half, float* to) {
  const Tag<float> tag;
  Floats left = hn::ConvertTo(tag, sums[0]), right = hn::ConvertTo(tag, sums[1]);
  const auto replace = [&](Floats new_left, Floats new_right) SDPA_INLINED {
    left = new_left;
    right = new_right;
  };
  if (has_nibbles<Stored>)
    replace(hn::InterleaveLower(tag, left, right), hn::InterleaveUpper(tag, left, right));
  replace(hn::ConcatLowerLower(tag, right, left), hn::ConcatUpperUpper(tag, right, left));
  if (std::is_same_v<Stored, NvBlock>)
    replace(hn::InterleaveWholeLower(tag, left, right), hn::InterleaveWholeUpper(tag, left, right));
  // In ggml's order, a byte's two features are half a block apart.
  constexpr bool apart = has_nibbles<Stored> && elements_in<Stored> == block_elements;
  float* first = to + half * (apart ? lanes<float> : half_block);
  float* second = first + (apart ? half_block : lanes<float>);
  store(hn::MulAdd(left, splat(unit), load(first)), first);
  store(hn::MulAdd(right, splat(unit), load(second)), second);
}

template <class Stored, int height>
HWY_NOINLINE void accumulate_short_block(const ShortWeights& weights, void* const* values, Index count,
                                         Index block, RowCursor<false>& shared_cursor, Matrix<float> to) {
  constexpr Index halves = elements_in<Stored> / half_block;
  constexpr Index together = std::min<Index>(halves, stream_rows / height);
  constexpr Index half_bytes = has_nibbles<Stored> ? half_block / 2 : half_block;
  RowCursor<false> cursor = shared_cursor;
  for (Index half = 0; half < halves; half += together) {
    const Index offset = block * Index{sizeof(Stored)} + Index{sizeof(Stored::scale)} + half * half_bytes;
    Integers sums[height][together][2];
    SDPA_UNROLLED
    for (Index at = 0; at < height * together * 2; ++at)
      sums[at / 2 / together][at / 2 % together][at % 2] = splat(0);
    const auto add_pair = [&](void* const* keys, Index pair) SDPA_INLINED {
      Shorts features[together][2];
      SDPA_UNROLLED
      for (Index part = 0; part < together; ++part)
        load_two_values<Stored>(keys[0], keys[8], offset + part * half_bytes, features[part]);
      SDPA_UNROLLED
      for (Index row = 0; row < height; ++row) {
        const Shorts two_weights = as<std::int16_t>(splat(weights.pairs[row][pair]));
        SDPA_UNROLLED
        for (Index at = 0; at < together * 2; ++at) {
          Integers& sum = sums[row][at / 2][at % 2];
          sum = hn::Add(sum, multiply_pairs(two_weights, features[at / 2][at % 2]));
          // Or the compiler regroups the additions, and spills the products.
          asm("" : "+x"(sum.raw));
        }
      }
    };
    for (Index pair = 0; pair < (count + 15) / 16 * 8; pair += 4) {
      cursor.fetch_lines<(8 * bytes_in<Stored>(together * half_block) + cache_line - 1) / cache_line>();
      SDPA_UNROLLED
      for (Index at = 0; at < 4; ++at) add_pair(values + pair + (pair & ~Index{7}) + at, pair + at);
    }
    SDPA_UNROLLED
    for (Index at = 0; at < height * together; ++at) {
      const Index row = at / together;
      add_in_order<Stored>(sums[row][at % together], weights.units[row], half + at % together,
                           to.row(row) + block * elements_in<Stored>);
    }
  }
  shared_cursor = cursor;
}

template <class Stored>
void accumulate_shorts(Matrix<float> weights, Index rows, const RowList& values, Matrix<float> sums) {
  const Index blocks = values.width / elements_in<Stored>;
  for_each_stretch<Stored, byte_stretch, byte_stretch>(
      values, rows,
      [&](Index row, Index first, Index count, void* const* stretch, RowCursor<false>& cursor) SDPA_INLINED {
        with_height(rows - row, [&]<int height>() SDPA_INLINED {
          Matrix<float> own = weights.from(row, first);
          float padded[height][byte_stretch];
          if (count < byte_stretch) {
            for (Index at = 0; at < height; ++at)
              std::fill(std::copy_n(own.row(at), count, padded[at]), std::end(padded[at]), 0.0F);
            own = {padded[0], byte_stretch};
          }
          for (Index block = 0; block < blocks; block += rounded_blocks) {
            const Index several = std::min(rounded_blocks, blocks - block);
            HWY_ALIGN float scales[rounded_blocks][byte_stretch];
            ShortWeights rounded[rounded_blocks];
            gather_scales<Stored>(stretch, block, several, scales);
            round_weights<height>(own, scales, several, rounded);
            for (Index at = 0; at < several; ++at)
              accumulate_short_block<Stored, height>(rounded[at], stretch, count, block + at, cursor,
                                                     sums.from(row));
          }
        });
      });
}

template <class Stored>
constexpr ShortStreams short_stream_table{pack_short_query<Stored>, score_shorts<Stored>,
                                          accumulate_shorts<Stored>};

inline ShortStreams short_streams_of(Element stored) {
  switch (stored) {
    case Element::int8:
      // Without scales, a small value under a great weight would leave the other weights too few bits.
      return {pack_short_query<std::int8_t>, score_shorts<std::int8_t>};
    case Element::q8_0:
      return short_stream_table<Q8Block>;
    case Element::q4_0:
      return short_stream_table<Q4Block>;
    case Element::mxfp4:
      return short_stream_table<MxBlock>;
    case Element::nvfp4:
      return short_stream_table<NvBlock>;
    default:
      return {};
  }
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
