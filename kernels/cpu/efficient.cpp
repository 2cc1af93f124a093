// efficient: attention in chunks, after Rabe and Staats, "Self-attention Does Not Need O(n^2) Memory".
//
// A strip of queries and a chunk of keys are a small attention problem, solved whole with a softmax of its
// own. Its summary (maximum, sum, weighted values) is then merged into those of the earlier chunks. Scores
// are row-major with the keys across the lanes, as a mask tensor is, so the mask is read in order, once. The
// backward pass recomputes each chunk's weights from the saved row statistics.
#include <array>

#include "kernels/cpu/backward_pass.hpp"

namespace sdpa::kernels::cpu {
namespace {

/// Whole register tiles, and few enough that little is wasted beside a causal mask's diagonal.
constexpr Index strip_rows = 8 * product_rows;

/// Each row of a chunk has a softmax and a merge to pay for, so chunks are long: only this many rows of
/// scores need fit in the first cache.
constexpr Index score_rows = 2 * product_rows;

/// Rows of a block, and the keys of the current chunk that they see.
struct Strip {
  Index first = 0;
  Index rows = 0;
  Range keys;
  Index offset = 0;   ///< Of those keys in the chunk; whole vectors.
  Index columns = 0;  ///< Their number, in whole vectors.
};

/// The strip's part of the mask, to be fetched while its scores are multiplied.
Lookahead look_ahead_to_mask(const ForwardParams& params, const QueryBlock& block, const Strip& strip,
                             void** rows) {
  if (params.shape.mask == MaskType::none || params.mask.key_stride != 1 || params.shape.top_k != 0)
    return {};
  for (Index row = 0; row < strip.rows; ++row)
    rows[row] = mask_entry(params, block, strip.first + row, strip.keys.begin);
  Lookahead lookahead{rows, rows + strip.rows, length_of(strip.keys) * mask_bytes(params.shape.mask)};
  lookahead.spread_over(divide_up(strip.rows, product_rows) * divide_up(strip.columns, loops().panel));
  return lookahead;
}

/// What both passes keep: the block's queries, and a chunk's keys as columns.
class Chunks {
 public:
  Chunks(Arena& arena, const Shape& shape, const Tiling& tiling)
      : loops_(loops().floats),
        operands_(operands_for(shape)),
        words_(divide_up(shape.head_dim, operands_.per_word)),
        chunk_keys_(tiling.keys),
        lister_(arena, tiling.keys),
        transposer_(arena, shape),
        scorer_(arena, shape, tiling.keys),
        queries_(arena.matrix<float>(tiling.rows, words_)),
        key_columns_(arena.matrix<float>(Transposer<float>::height(words_), tiling.keys)),
        scores_(arena.matrix<float>(strip_rows, tiling.keys)) {}

 protected:
  /// Calls pack(chunk) for each chunk, then use(strip) for each strip, with its products in scores_.
  template <class Pack, class Use>
  void for_each_strip(const ForwardParams& params, QueryBlock& block, Range keys, const Pack& pack,
                      const Use& use) {
    const Shape& shape = params.shape;
    operands_.pack_along(block.list(shape, params.q, shape.head_dim), queries_);
    const Index unit = chunk_keys_ % widest_panel == 0 ? widest_panel : cache_line / sizeof(float);
    block.for_each_piece(keys, chunk_keys_, unit, [&](Range chunk) {
      const Index begin = chunk.begin;
      transposer_.pack(operands_.pack_along, key_rows(params, block, chunk), words_, key_columns_);
      pack(chunk);
      for (Index first = 0; first < block.size(); first += strip_rows) {
        const Index rows = std::min(strip_rows, block.size() - first);
        const Range seen = relative_to(block.keys(first, rows), chunk);
        if (length_of(seen) == 0) continue;
        const Index offset = seen.begin - seen.begin % loops_.lanes;
        const Strip strip{first, rows, {begin + offset, begin + seen.end}, offset, padded(seen.end - offset)};
        std::array<void*, strip_rows> mask_rows;
        Lookahead mask = look_ahead_to_mask(params, block, strip, mask_rows.data());
        operands_.multiply({queries_.row(first), queries_.stride, 1, key_columns_.from(0, offset), scores_,
                            rows, strip.columns, words_, false, nullptr, &mask});
        use(strip);
      }
    });
  }

  RowList key_rows(const ForwardParams& params, const QueryBlock& block, Range keys) {
    return lister_.list(params, block.group(), params.k, params.shape.head_dim, keys);
  }
  RowList value_rows(const ForwardParams& params, const QueryBlock& block, Range keys) {
    return lister_.list(params, block.group(), params.v, params.shape.value_dim, keys);
  }
  Index padded(Index count) const { return round_up(count, loops_.lanes); }

  const RowLoops<float>& loops_;
  const Operands& operands_;
  Index words_, chunk_keys_;
  KeyLister lister_;
  Transposer<float> transposer_;
  RowScorer<float> scorer_;
  Matrix<float> queries_, key_columns_, scores_;
};

class EfficientForward : public Chunks {
 public:
  static Tiling tiling(const Shape& shape, int threads) {
    return choose_tiling(shape, threads, 1, 0.5, score_rows);
  }

  EfficientForward(Arena& arena, const Shape& shape, const Tiling& tiling)
      : Chunks(arena, shape, tiling),
        prefetcher_(arena, look_ahead_capacity(tiling)),
        values_(arena.matrix<float>(tiling.keys / operands_.per_word, shape.value_dim)),
        chunk_sums_(arena.matrix<float>(strip_rows, shape.value_dim)),
        sums_(arena.matrix<float>(tiling.rows, shape.value_dim)),
        softmaxes_(arena.array<Softmax<float>>(tiling.rows)) {}

  void attend(const Job& job) {
    const ForwardParams& params = job.params;
    QueryBlock& block = job.block;
    clear(sums_, block.size());
    std::fill_n(softmaxes_, block.size(), no_keys<float>);
    const auto pack = [&](Range chunk) {
      operands_.pack_across(value_rows(params, block, chunk), values_);
      look_ahead(job, block.first_piece({chunk.end, job.keys.end}, chunk_keys_, 2), chunk_keys_, lister_,
                 prefetcher_);
      prefetcher_.spread_over(block.size() / product_rows * divide_up(params.shape.value_dim, loops().panel));
    };
    for_each_strip(params, block, job.keys, pack,
                   [&](const Strip& strip) { attend_strip(params, block, strip); });
    job.output.put(0, block.size(), sums_, softmaxes_);
  }

 private:
  void attend_strip(const ForwardParams& params, const QueryBlock& block, const Strip& strip) {
    const float exponent_factor = scorer_.exponent_factor();
    const Index width = padded(params.shape.value_dim);
    std::array<Softmax<float>, strip_rows> own;
    for (Index row = 0; row < strip.rows; ++row) {
      float* scores = scores_.row(row);
      scorer_.score(params, block, strip.first + row, strip.keys, scores);
      own[row] = loops_.exponentiate(scores, strip.columns, exponent_factor, no_keys<float>.maximum);
      scorer_.drop(params.shape, block, strip.first + row, strip.keys, scores);
    }
    const Index per_word = operands_.per_word;
    if (per_word > 1) operands_.round_along({scores_, strip.rows, strip.columns}, scores_);
    operands_.multiply({scores_.data, scores_.stride, 1, values_.from(strip.offset / per_word), chunk_sums_,
                        strip.rows, width, divide_up(length_of(strip.keys), per_word), false, nullptr,
                        prefetcher_.lookahead()});
    for (Index row = 0; row < strip.rows; ++row) {
      const Merged<float> merged = merge(softmaxes_[strip.first + row], own[row], exponent_factor);
      softmaxes_[strip.first + row] = merged.softmax;
      loops_.blend(sums_.row(strip.first + row), merged.left_factor, chunk_sums_.row(row),
                   merged.right_factor, width);
    }
  }

  Prefetcher prefetcher_;
  Matrix<float> values_, chunk_sums_, sums_;
  Softmax<float>* softmaxes_;
};

class EfficientBackward : public Chunks {
 public:
  static Tiling tiling(const Shape& shape, int threads) {
    return choose_tiling(shape, threads, 1.5, 1.5, score_rows);
  }

  EfficientBackward(Arena& arena, const Shape& shape, const Tiling& tiling)
      : Chunks(arena, shape, tiling),
        delta_maker_(arena, shape, loops().singles),
        float_queries_(operands_.per_word == 1 ? queries_ : arena.matrix<float>(tiling.rows, shape.head_dim)),
        grad_out_(arena.matrix<float>(tiling.rows, shape.value_dim)),
        dq_(arena.matrix<float>(tiling.rows, shape.head_dim)),
        keys_(arena.matrix<float>(tiling.keys, shape.head_dim)),
        value_columns_(arena.matrix<float>(Transposer<float>::height(shape.value_dim), tiling.keys)),
        gradients_(arena.matrix<float>(strip_rows, tiling.keys)),
        deltas_(arena.array<float>(tiling.rows)) {}

  void differentiate(const BackwardParams& params, QueryBlock& block, KeyGradients sums) {
    const ForwardParams& forward = params.forward;
    const Shape& shape = forward.shape;
    delta_maker_.compute(params, block, deltas_);
    loops_.widen(block.list(shape, params.grad_out, shape.value_dim), grad_out_);
    if (operands_.per_word > 1) loops_.widen(block.list(shape, forward.q, shape.head_dim), float_queries_);
    clear(dq_, block.size());
    const auto pack = [&](Range chunk) {
      loops_.widen(key_rows(forward, block, chunk), keys_);
      transposer_.pack(loops_.widen, value_rows(forward, block, chunk), shape.value_dim, value_columns_);
    };
    for_each_strip(forward, block, block.keys(), pack, [&](const Strip& strip) {
      differentiate_strip(forward, block, strip, sums.from(strip.keys.begin));
    });
    write_rows(dq_, static_cast<float>(shape.scale), block.list(shape, params.dq, shape.head_dim));
  }

 private:
  void differentiate_strip(const ForwardParams& params, const QueryBlock& block, const Strip& strip,
                           KeyGradients sums) {
    const Shape& shape = params.shape;
    const GradientRule<float> rule = gradient_rule<float>(shape);
    loops_.multiply({grad_out_.row(strip.first), grad_out_.stride, 1, value_columns_.from(0, strip.offset),
                     gradients_, strip.rows, strip.columns, shape.value_dim});
    for (Index line = 0; line < strip.rows; ++line) {
      const Index row = strip.first + line;
      const RowStatistics statistics = statistics_of(params, block, row);
      scorer_.score(params, block, row, strip.keys, scores_.row(line));
      scorer_.drop(shape, block, row, strip.keys, gradients_.row(line));
      loops_.differentiate(scores_.row(line), gradients_.row(line), scorer_.derivatives(), strip.columns,
                           rule, {statistics.maximum, statistics.inverse_sum, deltas_[row]});
      scorer_.drop(shape, block, row, strip.keys, scores_.row(line));
    }
    const Index keys = length_of(strip.keys);
    loops_.multiply({scores_.data, 1, scores_.stride, grad_out_.from(strip.first), sums.dv, keys,
                     padded(shape.value_dim), strip.rows, true});
    loops_.multiply({gradients_.data, 1, gradients_.stride, float_queries_.from(strip.first), sums.dk, keys,
                     padded(shape.head_dim), strip.rows, true});
    loops_.multiply({gradients_.data, gradients_.stride, 1, keys_.from(strip.offset), dq_.from(strip.first),
                     strip.rows, padded(shape.head_dim), keys, true});
  }

  Deltas delta_maker_;
  Matrix<float> float_queries_, grad_out_, dq_, keys_, value_columns_, gradients_;
  float* deltas_;
};

}  // namespace

Kernel efficient() { return kernel_of<ForwardPass<EfficientForward>, BackwardPass<EfficientBackward>>(); }

}  // namespace sdpa::kernels::cpu
