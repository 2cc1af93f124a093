#include "sweep/probes/value_patterns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "core/visibility.hpp"
#include "support/random.hpp"

namespace sdpa {
namespace {

using Inputs = const PatternInputs&;
using At = const Element&;
using Rule = std::function<double(At)>;
using Suits = std::function<bool(const Case&)>;

bool suits_any(const Case& /*item*/) { return true; }

/// A number from 0 up to 1 that depends on its arguments alone.
double scatter(std::int64_t first, std::int64_t second, std::int64_t third = 0) {
  return Random(first).stream(second).stream(third).uniform();
}

double share_of_sequence(At at) { return static_cast<double>(at.row) / static_cast<double>(at.rows); }

/// From 1/8 to 8, and another for each neighbouring head and sequence.
double factor_of_head(At at) { return std::exp2((at.head * 3 + at.entry * 5) % 7 - 3); }

ValuePattern changing(std::string name, TensorMember member, const Rule& rule, Suits suits = suits_any) {
  return {std::move(name), std::move(suits), [=](Inputs inputs) { inputs.change(member, rule); }};
}

ValuePattern multiplying(std::string name, TensorMember member, double factor, Suits suits) {
  return changing(std::move(name), member, [=](At at) { return at.value * factor; }, std::move(suits));
}

ValuePattern sizing_q_and_k(std::string name, double of_q, double of_k) {
  return {std::move(name), suits_any, [=](Inputs inputs) {
            inputs.multiply(&Tensors::q, of_q);
            inputs.multiply(&Tensors::k, of_k);
          }};
}

/// Through the last column, it adds of_key * of_query to each score at the default scale.
ValuePattern adding_to_scores(
    std::string name, const Rule& of_key, const Rule& of_query = [](At) { return 1.0; }) {
  return {std::move(name), suits_any, [=](Inputs inputs) {
            const auto last_column = [](const Rule& rule, double factor) {
              return [&rule, factor](At at) {
                return at.column + 1 == at.columns ? factor * rule(at) : at.value;
              };
            };
            inputs.change(&Tensors::q, last_column(of_query, 8));
            inputs.change(&Tensors::k, last_column(of_key, std::sqrt(inputs.problem.head_dim) / 8));
          }};
}

/// Where a row may see no key, or lose every weight, NaN times nothing has no one right answer. Nor do the
/// gradients of hidden keys.
bool gives_nan_one_meaning(const Case& item) {
  const Problem& problem = item.problem;
  return !problem.has_backward() && !problem.mask && !problem.block_sparsity && problem.top_k == 0 &&
         problem.dropout == 0 && !problem.is_quantised();
}

void put_nan_in_a_query(Inputs inputs) {
  const Visibility visibility(inputs.problem);
  inputs.change(&Tensors::q, [&](At at) {
    const bool is_chosen = at.entry == 0 && at.head == 0 && at.row == at.rows / 2 && at.column == 0;
    return is_chosen && !visibility.keys_of(at.entry, at.row).is_empty() ? NAN : at.value;
  });
}

PatternFamily score_patterns() {
  const auto heavy_key = [](double score, double place) {
    return
        [=](At at) { return at.row == std::llround(place * static_cast<double>(at.rows - 1)) ? score : 0; };
  };
  const auto slope = [](double rise) { return [=](At at) { return rise * share_of_sequence(at); }; };
  ValuePattern far_below = adding_to_scores("scores near -12000", [](At) { return -12000.0; });
  // Such keys as V, over the share that dropout keeps, make the exact output overflow.
  far_below.suits = [](const Case& item) {
    return !item.problem.shared_kv || item.problem.dropout == 0 || item.problem.dtype != DType::float16;
  };
  return {"scores",
          false,
          {sizing_q_and_k("sharp weights", 4, 1),
           sizing_q_and_k("large scores", 8, 8),
           sizing_q_and_k("tiny q and K", 0x1p-10, 0x1p-10),
           sizing_q_and_k("large q and small K", 256, 1.0 / 256),
           sizing_q_and_k("small q and large K", 1.0 / 256, 256),
           sizing_q_and_k("q of zeros", 0, 1),
           changing("equal keys", &Tensors::k, [](At at) { return 2 * scatter(at.head, at.column) - 1; }),
           changing("heads of K that differ in size", &Tensors::k,
                    [](At at) { return at.value * factor_of_head(at); }),
           changing("large channels in K", &Tensors::k,
                    [](At at) { return at.column % 37 == 1 ? at.value + 30 : at.value; }),
           adding_to_scores("scores near 100", [](At) { return 100.0; }),
           adding_to_scores("scores near -120", [](At) { return -120.0; }),
           far_below,
           adding_to_scores("scores that rise slowly", slope(24)),
           adding_to_scores("scores that rise steeply", slope(400)),
           adding_to_scores("scores that fall steeply", slope(-400)),
           adding_to_scores("a heavy first key", heavy_key(9, 0)),
           adding_to_scores("a heavy last key", heavy_key(14, 1)),
           adding_to_scores("one key that takes all", heavy_key(120, 0.6)),
           adding_to_scores(
               "rows of scores far apart", [](At) { return 70.0; },
               [](At at) { return (at.entry + at.head + at.row) % 2 == 0 ? 1 : -1; }),
           {"NaN in one query", gives_nan_one_meaning, put_nan_in_a_query}}};
}

PatternFamily patterns_of_v() {
  const auto stands_alone = [](const Case& item) { return !item.problem.shared_kv; };
  // A gradient of the scores is as large as V, and kernels keep it in the dtype.
  const auto is_forward = [=](const Case& item) {
    return stands_alone(item) && !item.problem.has_backward();
  };
  const auto has_wide_range = [=](const Case& item) {
    const Problem& problem = item.problem;
    return stands_alone(item) && problem.dtype != DType::float16 && problem.value_dtype() != DType::float16 &&
           problem.value_dtype() != DType::q8_0 && problem.value_dtype() != DType::q4_0;
  };
  const auto of_v = [](std::string name, const Rule& rule, Suits suits) {
    return changing(std::move(name), &Tensors::v, rule, std::move(suits));
  };
  return {
      "V",
      false,
      {of_v(
           "V near 1000", [](At at) { return 1000 + 30 * at.value; }, is_forward),
       of_v(
           "V near 8", [](At at) { return 8 + at.value; }, stands_alone),
       multiplying("small V", &Tensors::v, 0x1p-10, stands_alone),
       multiplying("V above float16's range", &Tensors::v, 0x1p20, has_wide_range),
       multiplying("V below float16's range", &Tensors::v, 0x1p-30, has_wide_range),
       of_v(
           "V that rises", [](At at) { return 8 * share_of_sequence(at) - 4 + at.value / 4; }, stands_alone),
       // One key among thousands is lost in half precision, unless it stands out.
       of_v(
           "large V at the ends",
           [](At at) { return at.value * (at.row == 0 || at.row + 1 == at.rows ? 32 : 0.125); },
           stands_alone),
       of_v(
           "heads and columns of V that differ in size",
           [](At at) { return at.value * factor_of_head(at) * (at.column / 32 % 2 == 0 ? 1 : 0.125); },
           stands_alone),
       of_v(
           "rows of zeros in V", [](At at) { return at.row % 3 == 1 ? at.value : 0; }, stands_alone),
       of_v(
           "NaN in one sequence's V",
           [](At at) {
             return at.entry == 0 && at.head == 0 && at.row == 0 && at.column == 0 ? NAN : at.value;
           },
           [=](const Case& item) {
             // It must not reach the other sequences. A weight that underflows would make it ambiguous.
             const Problem& problem = item.problem;
             return stands_alone(item) && gives_nan_one_meaning(item) && problem.batch > 1 &&
                    !problem.alibi && !problem.scale;
           })}};
}

PatternFamily patterns_of_grad_out() {
  const auto is_backward = [](const Case& item) { return item.problem.has_backward(); };
  const auto has_wide_range = [=](const Case& item) {
    return is_backward(item) && item.problem.dtype != DType::float16;
  };
  return {"grad_out",
          false,
          {changing(
               "grad_out of ones", &Tensors::grad_out, [](At) { return 1.0; }, is_backward),
           multiplying("small grad_out", &Tensors::grad_out, 0x1p-8, is_backward),
           multiplying("grad_out under a loss scale", &Tensors::grad_out, 0x1p16, has_wide_range),
           changing(
               "grad_out in the last row alone", &Tensors::grad_out,
               [](At at) { return at.row + 1 == at.rows ? at.value : 0; }, is_backward)}};
}

bool has_full_mask(const Case& item) {
  return item.mask == MaskKind::boolean || item.mask == MaskKind::additive;
}
bool has_bias(const Case& item) { return item.mask == MaskKind::additive; }

PatternFamily mask_shapes() {
  PatternFamily family{"mask shape", true, {}};
  for (const std::string_view axes : {"bhqk", "1hqk", "11qk", "bh1k", "1h1k", "b11k", "111k", "b1q1"}) {
    const auto reshape = [=](Problem& problem) {
      const Extents full{problem.batch, problem.heads, problem.seq_len, problem.kv_len};
      for (std::size_t axis = 0; axis < 4; ++axis)
        problem.mask->shape[axis] = axes[axis] == '1' ? 1 : full[axis];
    };
    const auto word = [&](std::size_t axis, const char* name) { return axes[axis] == '1' ? "1" : name; };
    family.patterns.push_back({fmt::format("a mask of ({}, {}, {}, {})", word(0, "batch"), word(1, "heads"),
                                           word(2, "queries"), word(3, "keys")),
                               has_full_mask,
                               {},
                               reshape});
  }
  family.patterns.push_back({"a float32 mask",
                             [](const Case& item) { return has_bias(item) && is_half(item.problem.dtype); },
                             {},
                             [](Problem& problem) { problem.mask->dtype = DType::float32; },
                             true});
  return family;
}

ValuePattern hiding(std::string name, const std::function<bool(At)>& is_hidden) {
  return {std::move(name), [](const Case& item) { return item.mask != MaskKind::none; },
          [=](Inputs inputs) {
            const bool is_bias = inputs.host.mask.dtype != DType::boolean;
            inputs.change(&Tensors::mask, [&](At at) {
              if (is_bias) return is_hidden(at) ? -INFINITY : at.value;
              return is_hidden(at) ? 0.0 : 1.0;
            });
          }};
}

PatternFamily mask_patterns() {
  const auto place = [](At at, double share) {
    return static_cast<std::int64_t>(share * static_cast<double>(at.columns));
  };
  const auto is_scattered = [](At at) { return scatter(at.entry + 7 * at.head, at.row, at.column) < 0.3; };
  const auto hiding_with = [=](std::string name, double hidden) {
    return changing(
        std::move(name), &Tensors::mask, [=](At at) { return is_scattered(at) ? hidden : 0; }, has_bias);
  };
  return {
      "mask values",
      true,
      {hiding("a mask that hides nothing", [](At) { return false; }),
       hiding("scattered hidden keys", is_scattered),
       hiding("rows with every key hidden",
              [=](At at) { return (at.row + at.head) % 3 == 1 || is_scattered(at); }),
       hiding("a sequence with every key hidden", [=](At at) { return at.entry == 0 || is_scattered(at); }),
       hiding("padding on the left",
              [=](At at) { return at.column < place(at, at.entry % 2 == 0 ? 0.8 : 0.3); }),
       hiding("padding on the right",
              [=](At at) { return at.column > place(at, at.entry % 2 == 0 ? 0.2 : 0.7); }),
       hiding("one visible key in each row",
              [=](At at) { return at.column != place(at, scatter(at.entry, at.head, at.row)); }),
       hiding("whole tiles hidden",
              [](At at) { return scatter(at.entry + 7 * at.head, at.row / 64, at.column / 64) < 0.5; }),
       hiding_with("keys hidden by -10000", -1e4),
       hiding_with("keys hidden by the lowest finite value", -std::numeric_limits<float>::max()),
       multiplying("a large bias", &Tensors::mask, 30, has_bias),
       changing(
           "a bias near 100 or -200", &Tensors::mask,
           [](At at) { return at.value + (at.row % 2 == 0 ? 100 : -200); }, has_bias)}};
}

PatternFamily sink_patterns() {
  const auto near = [](double level) {
    return changing(
        fmt::format("sinks near {}", level), &Tensors::sinks, [=](At at) { return level + at.value; },
        [](const Case& item) { return item.problem.sinks; });
  };
  return {"sink values", true, {near(8), near(100), near(-120), near(-30000)}};
}

PatternFamily slope_patterns() {
  const auto slopes = [](std::string name, const Rule& rule) {
    return changing(std::move(name), &Tensors::alibi_slopes, rule,
                    [](const Case& item) { return item.problem.alibi; });
  };
  return {"slopes",
          true,
          {slopes("slopes in no order", [](At at) { return scatter(at.column, 0) / 4; }),
           slopes("steep slopes", [](At at) { return 2 + at.value; }),
           slopes("slopes of zero and below", [](At at) { return at.column % 2 == 0 ? -at.value / 8 : 0; })}};
}

PatternFamily block_patterns() {
  const auto blocks = [](std::string name, const Rule& rule) {
    return changing(std::move(name), &Tensors::block_mask, rule,
                    [](const Case& item) { return item.problem.block_sparsity.has_value(); });
  };
  return {
      "kept blocks",
      true,
      {blocks("rows with no kept block", [](At at) { return (at.row + at.head) % 2 == 0 ? 0 : at.value; }),
       blocks("kept blocks off the diagonal",
              [](At at) { return scatter(at.head, at.row, at.column) < 0.5 ? 1 : 0; })}};
}

PatternFamily index_patterns() {
  const auto has_indices = [](const Case& item) { return item.problem.top_k > 0; };
  const auto padding = [=](std::string name, const std::function<bool(At)>& is_padding) {
    return changing(
        std::move(name), &Tensors::key_indices, [=](At at) { return is_padding(at) ? -1 : at.value; },
        has_indices);
  };
  const auto name_a_run = [](Inputs inputs) {
    inputs.change(&Tensors::key_indices, [&](At at) {
      const std::int64_t block = inputs.problem.top_k_block;
      const std::int64_t count = (inputs.problem.kv_len_of(at.entry) + block - 1) / block;
      return at.column < count ? static_cast<double>(count - 1 - (at.column + at.row + at.head) % count) : -1;
    });
  };
  return {"indices",
          true,
          {padding("padding among the indices",
                   [](At at) { return scatter(at.entry + 7 * at.head, at.row, at.column) < 0.4; }),
           padding("padding before the indices", [](At at) { return at.column < at.columns * 3 / 4; }),
           padding("rows of padding", [](At at) { return (at.entry + at.head + at.row) % 2 == 0; }),
           {"indices of the last keys, hidden or not", has_indices, name_a_run}}};
}

}  // namespace

void PatternInputs::change(TensorMember member, const std::function<double(const Element&)>& value) const {
  const TensorView& view = host.*member;
  const bool is_keys = is_key_shaped(member);
  const bool has_sequences = is_keys || is_query_shaped(member);
  const double largest = is_floating(view.dtype) ? traits_of(view.dtype).largest() : INFINITY;
  std::vector<double> row(static_cast<std::size_t>(view.shape[3]));
  Element at{.columns = view.shape[3]};
  for (; at.entry < (has_sequences ? problem.batch : view.shape[0]); ++at.entry) {
    at.rows = view.shape[2];
    if (has_sequences) at.rows = is_keys ? problem.kv_len_of(at.entry) : problem.seq_len_of(at.entry);
    for (std::int64_t index = 0; index < view.shape[1] * at.rows; ++index) {
      at.head = index / at.rows;
      at.row = index % at.rows;
      const std::int64_t offset = offset_of(host, member, at);
      load_elements(view.data, view.dtype, offset, row);
      for (at.column = 0; at.column < at.columns; ++at.column) {
        at.value = row[at.column];
        const double given = value(at);
        row[at.column] = std::isfinite(given) ? std::clamp(given, -largest, largest) : given;
      }
      store_elements(view.data, view.dtype, offset, row);
    }
  }
}

void PatternInputs::multiply(TensorMember member, double factor) const {
  if (factor != 1) change(member, [=](const Element& at) { return at.value * factor; });
}

const std::vector<PatternFamily>& pattern_families() {
  static const std::vector<PatternFamily> families{score_patterns(), patterns_of_v(),  patterns_of_grad_out(),
                                                   mask_shapes(),    mask_patterns(),  sink_patterns(),
                                                   slope_patterns(), block_patterns(), index_patterns()};
  return families;
}

}  // namespace sdpa
