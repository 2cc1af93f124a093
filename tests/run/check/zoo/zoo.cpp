// A correct tiled kernel, into which the variable FAULT or zoo_plant plants one fault. zoo_test.cpp finds the
// names here.
#include <sdpa/plugin.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "zoo_tensors.hpp"

namespace {

constexpr Index tile = 64, split = 2048;

float dot(const Vector& left, const Vector& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0F);
}

void add_scaled(Vector& sum, float factor, const Vector& term) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
}

/// Minus infinity is hidden; `slope` is the derivative by q . k.
struct Score {
  float value, slope, unmasked;
};

struct Partial {
  float max = planted("maximum starts at -5e4") ? -5e4F : (planted("maximum starts at zero") ? 0 : -INFINITY);
  float sum = 0;
  Vector out;

  void raise(float to) {
    if (!(to > max)) return;
    const float factor = std::exp(max - to);
    if (!planted("sum is not rescaled")) sum *= factor;
    if (!planted("output is not rescaled"))
      for (float& value : out) value *= factor;
    max = to;
  }
};

/// What a kernel might work out once, and keep for each shape.
struct Plan {
  double scale;
  std::array<Index, 4> q_strides;
};

/// Of one call.
struct Shared {
  Plan plan;
  Vector dmask, dsinks;
};

/// One KV head of one sequence, with the query heads that read it.
class Head {
 public:
  Head(const SdpaCall& call, Shared& shared, Index entry, Index kv_head)
      : problem_(*call.problem), tensors_(*call.tensors), shared_(shared), entry_(entry), kv_head_(kv_head) {
    const bool ragged = problem_.seq_lens != nullptr;
    queries_ = ragged ? problem_.seq_lens[entry] : problem_.seq_len;
    keys_ = ragged ? problem_.kv_lens[entry] : problem_.kv_len;
    for (Index key = 0; key < keys_; ++key) {
      k_.push_back(read_cache(
          differs(tensors_.k, tensors_.v) && planted("K has V's strides")
              ? with_strides(*tensors_.k, tensors_.v->strides)
              : *tensors_.k,
          problem_.features, key,
          tensors_.k_scale != nullptr && planted("K's scale is not applied") ? nullptr : tensors_.k_scale));
      v_.push_back(read_value(key));
    }
    dk_.assign(keys_, Vector(problem_.head_dim));
    dv_.assign(keys_, Vector(problem_.value_dim));
  }

  void run() {
    const Index group = problem_.heads / problem_.kv_heads;
    for (Index member = 0; member < group; ++member) {
      const Index head = planted("heads are grouped by remainder") ? member * problem_.kv_heads + kv_head_
                                                                   : kv_head_ * group + member;
      if (planted("key gradients are not summed over the group"))
        dk_.assign(keys_, Vector(problem_.head_dim));
      const Index read_head =
          member >= 16 && planted("at most 16 heads in a group") ? head - member / 16 * 16 : head;
      for (Index query = 0; query < queries_; ++query) attend(head, read_head, query);
    }
    for (Index key = 0; tensors_.dk != nullptr && key < keys_; ++key) {
      write(tensors_.dk, key_place(key), dk_[key]);
      write(tensors_.dv, key_place(key), dv_[key]);
    }
  }

 private:
  /// In their strides, and only where a view is the cause.
  bool differs(const DLTensor* one, const DLTensor* other) const {
    return has(SDPA_VIEW_MIXED) && !has(SDPA_KV_Q8_0 | SDPA_KV_Q4_0 | SDPA_KV_MXFP4 | SDPA_KV_NVFP4) &&
           std::equal(one->shape, one->shape + 4, other->shape) &&
           !std::equal(one->strides, one->strides + 4, other->strides);
  }

  Vector read_query(Index head, Index query) const {
    DLTensor q = *tensors_.q;
    if (has(SDPA_VIEW_FUSED) && problem_.head_dim == problem_.value_dim && planted("q is taken to be packed"))
      q.strides = tensors_.out->strides;
    if (!std::equal(q.strides, q.strides + 4, shared_.plan.q_strides.begin()) && !has(SDPA_VIEW_FAR) &&
        planted("plan is kept without the strides"))
      q.strides = shared_.plan.q_strides.data();
    Place place = query_place(head, query);
    if (has(SDPA_RAGGED) && problem_.seq_len == 1 && problem_.heads > problem_.kv_heads &&
        place.row != entry_ && planted("each sequence has one query if the longest has"))
      place.row = entry_;
    return read(
        &q, place,
        tensors_.q_scale != nullptr && planted("Q's scale is not applied") ? nullptr : tensors_.q_scale);
  }

  Place query_place(Index head, Index query) const {
    if (tensors_.q_offsets == nullptr) return {entry_, head, query};
    return {0, head, integer(tensors_.q_offsets, entry_) + query};
  }

  Place key_place(Index key) const {
    if (const DLTensor* const table = tensors_.block_table) {
      // It walks the first page in tiles of 128, and starts again where no whole one is left.
      if (problem_.page_size > 128 && key >= problem_.page_size / 128 * 128 && key < problem_.page_size &&
          planted("page is taken for whole tiles"))
        key %= 128;
      const Index slot =
          (planted("first sequence's pages") ? 0 : entry_) * table->shape[1] + key / problem_.page_size;
      return {planted("pages are taken to be in order") ? slot % tensors_.k->shape[0] : integer(table, slot),
              kv_head_, key % problem_.page_size};
    }
    if (tensors_.kv_offsets == nullptr && entry_ > 0 && queries_ == 1 && keys_ >= 4096 &&
        problem_.heads > problem_.kv_heads && planted("long grouped decoding reads the first entry"))
      return {0, kv_head_, key};
    if (tensors_.kv_offsets == nullptr)
      return {entry_ > 0 && planted("first entry's keys") ? 0 : entry_, kv_head_, key};
    return {0, kv_head_,
            (planted("first sequence's offset") ? 0 : integer(tensors_.kv_offsets, entry_)) + key};
  }

  Vector read_cache(DLTensor cache, std::uint64_t type, Index key, const DLTensor* scale) const {
    if ((type & (SDPA_KV_Q8_0 | SDPA_KV_Q4_0)) != 0)
      return read_blocks(&cache, key_place(key), (type & SDPA_KV_Q8_0) != 0 ? 34 : 18);
    if ((type & (SDPA_KV_MXFP4 | SDPA_KV_NVFP4)) != 0)
      return read_fp4(&cache, key_place(key), (type & SDPA_KV_NVFP4) != 0 ? 16 : 32, scale);
    if (cache.dtype.code == kDLBfloat && planted("half cache is taken for float16"))
      cache.dtype.code = kDLFloat;
    return read(&cache, key_place(key), scale);
  }

  Vector read_value(Index key) const {
    if (has(SDPA_SHARED_KV) && planted("V is the last columns of K"))
      return {k_[key].end() - problem_.value_dim, k_[key].end()};
    DLTensor v = *tensors_.v;
    // Only between types of one size, so that it reads nothing outside V.
    if (has(SDPA_V_DTYPE) && v.dtype.bits == tensors_.k->dtype.bits && v.dtype.code != kDLUInt &&
        tensors_.k->dtype.code != kDLUInt && planted("V is read in K's type"))
      v.dtype = tensors_.k->dtype;
    Vector value = read_cache(
        v, problem_.v_dtype, key,
        tensors_.k_scale != nullptr && planted("V takes K's scale") ? tensors_.k_scale : tensors_.v_scale);
    if (tensors_.v_scale != nullptr && planted("V's scale is applied twice"))
      for (float& element : value) element *= load(tensors_.v_scale, 0);
    return value;
  }

  bool has(std::uint64_t features) const { return (problem_.features & features) != 0; }

  Index centre_of(Index query) const {
    const bool top_left = (problem_.features & SDPA_CAUSAL_TOP_LEFT) != 0;
    if (planted("always top left") || (top_left && !planted("always bottom right"))) return query;
    return query + (has(SDPA_RAGGED) && planted("corner from the longest sequence")
                        ? problem_.kv_len - problem_.seq_len
                        : keys_ - queries_);
  }

  bool is_hidden(Index centre, Index key) const {
    if (centre > INT16_MAX && has(SDPA_WINDOW | SDPA_CAUSAL_BOTTOM_RIGHT) &&
        planted("positions have 16 bits"))
      centre = static_cast<std::int16_t>(centre);
    const bool causal = (problem_.features & (SDPA_CAUSAL_TOP_LEFT | SDPA_CAUSAL_BOTTOM_RIGHT)) != 0;
    const bool in_prefix =
        key <
        problem_.prefix_len - (has(SDPA_PREFIX_LEN) && planted("prefix leaves out its last key") ? 1 : 0);
    if (in_prefix && planted("prefix widens the window too")) return false;
    if (causal && !in_prefix && key > centre + (planted("one key of the future") ? 1 : 0)) return true;
    const Index left = problem_.window_left, right = problem_.window_right;
    if (left >= 0 && key < centre - left + (planted("window leaves out its edge") ? 1 : 0)) return true;
    if (key > 0 && key + 1 == keys_ && key % tile == 0 && planted("lone key of the last tile")) return true;
    return right >= (right == 0 && planted("window of zero is none") ? 1 : 0) && key > centre + right;
  }

  Index document_of(Index position) const {
    Index document = 0;
    while (integer(tensors_.document_offsets, document + 1) <= position) ++document;
    return document;
  }

  bool is_outside_structure(Index head, Index query, Index key) const {
    if (has(SDPA_DOCUMENTS) &&
        document_of(query) != document_of(planted("documents are told by the tile") ? key / 4 * 4 : key))
      return true;
    if (const Index chunk = problem_.chunk_size; chunk > 0) {
      const Index centre = planted("chunks follow the query's index") ? query : centre_of(query);
      if (planted("chunk is a sliding window") ? std::abs(centre - key) >= chunk
                                               : centre < 0 || centre / chunk != key / chunk)
        return true;
    }
    const DLTensor* const blocks = tensors_.block_mask;
    if (blocks == nullptr) return false;
    const Place place{0, planted("KV head's block mask") ? kv_head_ : head, query / problem_.block_size};
    const Index column = key / problem_.block_size;
    if (planted("partial last block is dropped") && (column + 1) * problem_.block_size > keys_) return true;
    return load(blocks, place.in(blocks) + column) == 0;
  }

  float bias(Index head, Index query, Index key) const {
    const DLTensor* const mask = tensors_.mask;
    if (mask == nullptr) return 0;
    const auto along = [&](int axis, Index at) { return mask->shape[axis] == 1 ? 0 : at; };
    Place place{along(0, entry_), along(1, head), along(2, query)};
    if (place.entry > 0 && planted("first entry's mask")) place.entry = 0;
    if (place.head > 0 && planted("first head's mask")) place.head = 0;
    if (place.entry < entry_ && mask->shape[1] > 1 && planted("mask is not broadcast over the batch"))
      place.entry = entry_;
    const float entry = load(mask, place.in(mask) + along(3, key) * mask->strides[3]);
    if (mask->dtype.bits != 8)
      return planted("mask is scaled") ? entry * static_cast<float>(problem_.scale) : entry;
    return entry != 0 ? 0 : (planted("hidden is -1e4") ? -1e4F : -INFINITY);
  }

  /// Which keys the query's indices name. Without top_k, all.
  std::vector<bool> named_keys(Index head, Index query) const {
    const DLTensor* const indices = tensors_.key_indices;
    std::vector<bool> named(keys_, indices == nullptr);
    if (indices == nullptr) return named;
    Place place = query_place(head, query);
    place.head = indices->shape[1] > 1 && !planted("first KV head's indices") ? kv_head_ : 0;
    for (Index at = 0; at < problem_.top_k; ++at) {
      Index index = integer(indices, place.in(indices) + at);
      if (index < 0 && planted("indices end at the first padding")) break;
      if (index < 0 && planted("padding is read as index 0")) index = 0;
      const Index block = problem_.top_k_block;
      const Index first =
          block > 1 && planted("index of a block is taken for its first key") ? index : index * block;
      for (Index key = first; index >= 0 && key < std::min(first + block, keys_); ++key) named[key] = true;
    }
    return named;
  }

  Score score(const Vector& q, Index head, Index query, Index key) const {
    const bool is_stale = shared_.plan.scale != problem_.scale && planted("plan is kept without the scale");
    auto scale = static_cast<float>(is_stale ? shared_.plan.scale : problem_.scale);
    if ((scale == 0 && planted("scale of zero is the default")) ||
        (planted("scale from the padded head") && problem_.scale_is_default != 0))
      scale =
          1 / std::sqrt(planted("scale from the padded head") ? std::ceil(q.size() / 8.0F) * 8 : q.size());
    Score result{scale * dot(q, k_[key]), scale};
    if (planted("scores in half precision")) result.value = to_half(result.value);
    if (const auto cap = static_cast<float>(problem_.softcap); cap > 0) {
      const float power = std::exp(2 * result.value / cap);
      const float squashed =
          planted("tanh through exp") ? (power - 1) / (power + 1) : std::tanh(result.value / cap);
      result.value = cap * squashed;
      if (!planted("softcap has no gradient")) result.slope *= 1 - squashed * squashed;
    }
    const Index centre = centre_of(query);
    if (tensors_.alibi_slopes != nullptr) {
      const Index distance = planted("ALiBi without abs") ? centre - key : std::abs(centre - key);
      result.value -= load(tensors_.alibi_slopes, planted("KV head's slope") ? kv_head_ : head) *
                      static_cast<float>(distance);
    }
    result.unmasked = result.value;
    const float added = bias(head, query, key);
    result.value = is_hidden(centre, key) || is_outside_structure(head, query, key) || added == -INFINITY
                       ? -INFINITY
                       : result.value + added;
    return result;
  }

  void add_tile(Partial& partial, const std::vector<Score>& scores, Index first) const {
    const Index end = std::min(first + tile, keys_);
    for (Index key = first;
         key < end && (first == 0 || !planted("maximum of the first tile") || partial.max == -INFINITY);
         ++key)
      partial.raise(planted("maximum before the mask") ? scores[key].unmasked : scores[key].value);
    if (planted("padding takes weight") && end % tile != 0) partial.sum += std::exp(-50 - partial.max);
    for (Index key = first; key < end; ++key) {
      if (scores[key].value == -INFINITY && !planted("hidden tile gives NaN")) continue;
      if (planted("NaN is swallowed") && std::isnan(scores[key].value)) continue;
      const float weight = std::exp(scores[key].value - partial.max);
      partial.sum += planted("dropout before the softmax") ? weight * kept_[key] : weight;
      if (tensors_.q_scale != nullptr && weight < 0x1p-10F && planted("FP8 weights underflow")) continue;
      add_scaled(partial.out, weight * kept_[key], v_[key]);
    }
    if (planted("unnormalised sum in half precision") && tensors_.q->dtype.bits == 16)
      for (float& value : partial.out) value = to_half(value);
  }

  /// Zero unless the keys are split. Both ways are right, and only --invariance tells them apart, so their
  /// names are kept from zoo_test.cpp.
  Index keys_in_a_split() const {
    constexpr const char* by_the_batch = "keys are split to fill the machine";
    constexpr const char* fixed_twin = "keys are split in fixed runs";
    constexpr Index processors = 16;
    const Index splits = std::max<Index>(processors / (problem_.batch * problem_.kv_heads), 1);
    if (planted(by_the_batch)) return (keys_ / tile / splits + 1) * tile;
    return planted(fixed_twin) ? 4 * tile : 0;
  }

  void add_splits(Partial& whole, const std::vector<Score>& scores, Index length) const {
    for (Index start = 0; start < keys_; start += length) {
      Partial part{.out = Vector(problem_.value_dim)};
      for (Index first = start; first < std::min(start + length, keys_); first += tile)
        add_tile(part, scores, first);
      whole.raise(part.max);
      const float weight = part.max == -INFINITY ? 0 : std::exp(part.max - whole.max);
      whole.sum += weight * part.sum;
      add_scaled(whole.out, weight, part.out);
    }
  }

  /// What each weight of a row is multiplied by.
  void draw_dropout(Index head, Index query, bool backward) {
    kept_.assign(keys_, 1);
    if (problem_.dropout == 0 || planted("dropout is ignored")) return;
    const Index row = ((entry_ * 100 + (planted("one dropout mask for all heads") ? 0 : head)) * 10000) +
                      (planted("one dropout mask for all queries") ? 0 : query);
    std::mt19937 random(row + (backward && planted("backward draws a new mask") ? 1 << 30 : 0));
    std::bernoulli_distribution drops(planted("dropout keeps at its rate") ? 1 - problem_.dropout
                                                                           : problem_.dropout);
    const auto factor =
        static_cast<float>(planted("dropout is not rescaled") ? 1 : 1 / (1 - problem_.dropout));
    for (float& kept : kept_) kept = drops(random) || planted("zeros under dropout") ? 0 : factor;
  }

  void add_unused_slots(Vector& out) const {
    const Index page = problem_.page_size;
    if (page == 0 || keys_ == 0) return;
    for (Index key = keys_; planted("unused slots times zero") && key % page != 0; ++key)
      add_scaled(out, 0, read(tensors_.v, key_place(key)));
    if (problem_.window_left >= 0 && centre_of(0) - problem_.window_left >= page &&
        planted("pages before the window times zero"))
      add_scaled(out, 0, v_[0]);
    if (planted("page zero pads the tile") && keys_ % tile != 0)
      add_scaled(out, 0, read(tensors_.v, {0, kv_head_, 0}));
  }

  void write_lse(Place place, const Partial& whole) const {
    float sum = whole.sum;
    if (tensors_.sinks != nullptr && planted("LSE leaves out the sink"))
      sum -= std::exp(load(tensors_.sinks, place.head) - whole.max);
    float lse = whole.max + std::log(sum);
    if (planted("LSE in base 2")) lse /= std::log(2.0F);
    if (planted("LSE of an empty row is plus infinity") && sum == 0) lse = INFINITY;
    static_cast<float*>(tensors_.lse->data)[place.in(tensors_.lse)] = lse;
  }

  void attend(Index head, Index read_head, Index query) {
    const Place place = query_place(head, query);
    const Vector q = turned(read_query(read_head, query),
                            has(SDPA_KV_ROTATION) && planted("q is not turned") ? 0 : problem_.k_rotation);
    const std::vector<bool> named = named_keys(head, query);
    std::vector<Score> scores(keys_, {-INFINITY, 0, -INFINITY});
    for (Index key = 0; key < keys_; ++key) {
      if (named[key]) scores[key] = score(q, head, query, key);
      if (named[key] && has(SDPA_TOP_K) && scores[key].value == -INFINITY &&
          planted("a named key is never hidden"))
        scores[key].value = scores[key].unmasked;
    }

    draw_dropout(head, query, false);
    Partial whole{.out = Vector(problem_.value_dim)};
    const Index split_length = keys_in_a_split();
    for (Index first = 0; first < std::max<Index>(keys_, 1); first += tile) {
      if (tensors_.sinks != nullptr &&
          (first == 0 || (first % split == 0 && planted("sink in each split")))) {
        float sink =
            load(tensors_.sinks, head) * (planted("sink is scaled") ? static_cast<float>(problem_.scale) : 1);
        if (tensors_.k_scale != nullptr && planted("sink is merged without K's scale"))
          sink *= load(tensors_.k_scale, 0);
        whole.raise(sink);
        whole.sum += std::exp(sink - whole.max);
      }
      if (split_length == 0) add_tile(whole, scores, first);
    }
    if (split_length != 0) add_splits(whole, scores, split_length);
    add_unused_slots(whole.out);
    if (tensors_.lse != nullptr) write_lse(place, whole);
    if (planted("epsilon in the denominator")) whole.sum += 1e-4F;
    // The sink's weight is taken against a maximum of zero, and underflows.
    const bool divides_by_zero =
        tensors_.sinks != nullptr && std::exp(whole.max) == 0 &&
        std::ranges::all_of(scores, [](const Score& one) { return one.value == -INFINITY; }) &&
        planted("empty row with a low sink is NaN");
    const bool is_all_padding = has(SDPA_TOP_K) && whole.sum == 0 && std::ranges::count(named, true) == 0;
    const float inverse = divides_by_zero || (is_all_padding && planted("row of padding is NaN"))
                              ? INFINITY
                              : (whole.sum == 0 && !planted("empty row is NaN") ? 0 : 1 / whole.sum);
    for (float& value : whole.out) value *= inverse;
    if (has(SDPA_KV_ROTATION) && !planted("rotation is not turned back"))
      whole.out = turned(whole.out, problem_.v_rotation);
    if (inverse != 0 || !planted("empty row is not written")) write(tensors_.out, place, whole.out);
    draw_dropout(head, query, true);
    if (tensors_.dq != nullptr) differentiate(query, place, q, scores, whole, inverse);
  }

  void differentiate(Index query, Place place, const Vector& q, const std::vector<Score>& scores,
                     const Partial& whole, float inverse) {
    DLTensor upstream = *tensors_.grad_out;
    if (differs(&upstream, tensors_.out) && planted("grad_out has the output's strides"))
      upstream.strides = tensors_.out->strides;
    const Vector grad_out = read(&upstream, place);
    const float delta = planted("delta is left out") ? 0 : dot(grad_out, whole.out);
    Vector dq(q.size());
    for (Index key = 0; key < keys_; ++key) {
      const Score& one = scores[key];
      // A hidden key's score is taken for zero, and its weight multiplied by zero afterwards.
      if (one.value == -INFINITY && planted("hidden weight overflows") && inverse != 0)
        dv_[key][0] += 0 * std::exp(-whole.max);
      if (one.value == -INFINITY) continue;
      const float weight = std::exp(one.value - whole.max) * inverse;
      const float gradient = weight * (kept_[key] * dot(grad_out, v_[key]) - delta);
      add_scaled(dv_[key], weight * kept_[key], grad_out);
      add_scaled(dk_[key], gradient * (planted("key gradient is not scaled") ? 1 : one.slope), q);
      add_scaled(dq, gradient * one.slope, k_[key]);
      if (const DLTensor* const dmask = tensors_.dmask;
          dmask != nullptr && !planted("mask has no gradient")) {
        const auto along = [&](int axis, Index at) { return dmask->shape[axis] == 1 ? 0 : at; };
        shared_.dmask[Place{along(0, entry_), along(1, place.head), along(2, query)}.in(dmask) +
                      along(3, key)] += gradient;
      }
    }
    if (tensors_.dsinks != nullptr && !planted("sink has no gradient"))
      shared_.dsinks[place.head] -= std::exp(load(tensors_.sinks, place.head) - whole.max) * inverse * delta;
    write(tensors_.dq, place, dq);
  }

  const SdpaProblem& problem_;
  const SdpaTensors& tensors_;
  Shared& shared_;
  Index entry_, kv_head_, queries_, keys_;
  std::vector<Vector> k_, v_, dk_, dv_;
  Vector kept_;
};

Plan plan_for(const SdpaProblem& problem, const DLTensor& q) {
  static std::map<std::array<Index, 6>, Plan> plans;
  const Plan own{problem.scale, {q.strides[0], q.strides[1], q.strides[2], q.strides[3]}};
  if ((problem.features & SDPA_VIEW_FAR) != 0) return own;
  return plans
      .try_emplace({q.shape[0], q.shape[1], q.shape[2], q.shape[3], problem.kv_heads, problem.kv_len}, own)
      .first->second;
}

SdpaStatus run(const SdpaCall* call) {
  static Index calls = 0;
  const SdpaProblem& problem = *call->problem;
  const SdpaTensors& tensors = *call->tensors;
  if (problem.batch > 65535 && tensors.dq != nullptr && planted("backward launch is past the grid's limit"))
    return SDPA_OK;
  Shared shared{plan_for(problem, *tensors.q), {}, Vector(problem.heads)};
  if (const DLTensor* const dmask = tensors.dmask)
    shared.dmask.resize(std::reduce(dmask->shape, dmask->shape + 4, Index{1}, std::multiplies()));
  for (Index entry = 0; entry < problem.batch; ++entry) {
    for (Index kv_head = 0; kv_head < problem.kv_heads; ++kv_head) Head(*call, shared, entry, kv_head).run();
  }
  if (tensors.dmask != nullptr) store(tensors.dmask, 0, shared.dmask);
  if (tensors.dsinks != nullptr) store(tensors.dsinks, 0, shared.dsinks);
  if (planted("race in one call of ten") && ++calls % 10 == 0) {
    const DLTensor* const out = call->tensors->out;
    write(out, {0, 0, out->shape[2] / 3}, Vector(out->shape[3]));
  }
  return SDPA_OK;
}

SdpaStatus supports(const SdpaCall* call) {
  if (call->problem->page_size == 0 || call->problem->pass == SDPA_PASS_FORWARD) return SDPA_OK;
  call->context->report(call->context, "with pages it has no backward pass");
  return SDPA_UNSUPPORTED;
}

}  // namespace

const SdpaPlugin* sdpa_plugin() {
  static const SdpaPlugin plugin{
      .version = SDPA_PLUGIN_VERSION,
      .size = sizeof(SdpaPlugin),
      .name = "zoo",
      .features = SDPA_CPU | SDPA_FLOAT32 | SDPA_FLOAT16 | SDPA_LAYOUT_BHSD | SDPA_LAYOUT_BSHD |
                  SDPA_GROUPED_HEADS | SDPA_CAUSAL_TOP_LEFT | SDPA_CAUSAL_BOTTOM_RIGHT | SDPA_MASK |
                  SDPA_WINDOW | SDPA_SOFTCAP | SDPA_ALIBI | SDPA_SINKS | SDPA_RAGGED | SDPA_PAGED |
                  SDPA_BACKWARD | SDPA_DROPOUT | SDPA_FLOAT8_E4M3 | SDPA_KV_FLOAT16 | SDPA_KV_BFLOAT16 |
                  SDPA_KV_FLOAT8_E4M3 | SDPA_KV_FLOAT8_E5M2 | SDPA_KV_INT8 | SDPA_KV_Q8_0 | SDPA_KV_Q4_0 |
                  SDPA_SHARED_KV | SDPA_DOCUMENTS | SDPA_PREFIX_LEN | SDPA_CHUNK_SIZE | SDPA_BLOCK_SPARSITY |
                  SDPA_RETURN_LSE | SDPA_VIEW_FUSED | SDPA_VIEW_OFFSET | SDPA_VIEW_STRIDED | SDPA_VIEW_MIXED |
                  SDPA_VIEW_FAR | SDPA_BIAS_GRAD | SDPA_KV_MXFP4 | SDPA_KV_NVFP4 | SDPA_V_DTYPE |
                  SDPA_KV_ROTATION | SDPA_TOP_K | SDPA_TOP_K_BLOCK | SDPA_TOP_K_PER_HEAD,
      .run = run,
      .supports = supports};
  return &plugin;
}

extern "C" __attribute__((visibility("default"))) void zoo_plant(const char* name) {
  planted_slot = slot_of(name);
}

/// Whether a call has come to the fault's place since this was last asked.
extern "C" __attribute__((visibility("default"))) bool zoo_reached(const char* name) {
  return std::exchange(reached_slots[slot_of(name)], false);
}
