#include "reference/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/dtype.hpp"
#include "core/placement.hpp"
#include "reference/layer/exact_layer.hpp"
#include "reference/suspects.hpp"
#include "reference/tally.hpp"

namespace sdpa {
namespace {

using namespace reference;

/// In choose_rows's units: about 0.3 s of one core, and more where truncation is followed.
constexpr double sample_budget = 5e8;
constexpr double spot_budget = 2e7;
/// The gradients of the biases need every score, so a spot check has them only up to this many.
constexpr std::int64_t spot_bias_scores = 1 << 20;

std::int64_t count_minus_infinity(const TensorView& lse) {
  return std::count(static_cast<const float*>(lse.data),
                    static_cast<const float*>(lse.data) + element_count(lse.shape), -INFINITY);
}

/// A cache's unused slots and freed pages belong to no sequence, and so spoil none.
std::vector<bool> find_spoilt_heads(const Definition& definition, const Tensors& host, ThreadPool& pool) {
  const Problem& problem = definition.problem();
  if (count_non_finite(host.k, pool) + (problem.shared_kv ? 0 : count_non_finite(host.v, pool)) == 0)
    return {};
  std::vector<bool> spoilt(static_cast<std::size_t>(problem.batch * problem.kv_heads));
  std::vector<double> values;
  for (std::int64_t index = 0; index < std::ssize(spoilt); ++index) {
    RowPosition key{index / problem.kv_heads, index % problem.kv_heads,
                    keys_in_freed_pages(problem, index / problem.kv_heads)};
    for (; key.row < problem.kv_len_of(key.entry) && !spoilt[index]; ++key.row) {
      for (const TensorMember member : {&Tensors::k, &Tensors::v}) {
        definition.load(member, key, values);
        if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
          spoilt[index] = true;
      }
    }
  }
  return std::ranges::count(spoilt, true) == 0 ? std::vector<bool>() : spoilt;
}

constexpr std::array judged_tensors{&Tensors::out, &Tensors::dq, &Tensors::dk, &Tensors::dv, &Tensors::lse};

struct Tallies {
  std::array<Tally, judged_tensors.size()> tensors;
  std::int64_t ill_conditioned = 0;

  Tally& of(TensorMember member) {
    return tensors[std::ranges::find(judged_tensors, member) - judged_tensors.begin()];
  }
};

Deviation& deviation_of(Judgement& judgement, TensorMember member) {
  if (member == &Tensors::out) return *judgement.deviation;
  if (member == &Tensors::lse) return *judgement.lse_deviation;
  GradientDeviation& gradients = *judgement.gradient_deviation;
  return *(member == &Tensors::dq ? gradients.dq : (member == &Tensors::dk ? gradients.dk : gradients.dv));
}

/// These rows were picked for being the worst, so the limit on a tensor's mean error does not hold for them.
/// A tolerance is for a whole tensor too, and they get ten times as much.
std::vector<std::string> faults_of_worst_rows(const Tally& tally, std::string_view name, Deviation deviation,
                                              std::optional<double> tolerance) {
  deviation.error_ratio = 0;
  if (tolerance) tolerance = std::max(*tolerance, std::min(10 * *tolerance, 0.9));
  return tally.faults(name, deviation, tolerance);
}

/// Relative, and going by dq, whose terms cancel at least as much as those of dk and dv.
double expected_gradient_error(const Judgement& judgement) {
  if (!judgement.gradient_deviation) return INFINITY;
  const Deviation& dq = *judgement.gradient_deviation->dq;
  if (!dq.relative_l2 || !(dq.error_ratio > 0)) return INFINITY;
  return *dq.relative_l2 / std::min(*dq.error_ratio, 1.0);
}

}  // namespace

Judge::Judge(const Problem& problem, const Tensors& host, const JudgeOptions& options, ThreadPool& pool)
    : host_(host),
      options_(options),
      pool_(pool),
      definition_(problem, host, options.device, options.reads_mask),
      spoilt_heads_(find_spoilt_heads(definition_, host, pool)),
      has_odd_inputs_(!spoilt_heads_.empty() ||
                      count_non_finite(host.q, pool) + count_non_finite(host.grad_out, pool) > 0),
      rows_(definition_, choose_sample(), pool) {}

RowSample Judge::choose_sample() const {
  if (options_.depth == CheckDepth::finite_only) return {};
  const bool spot = options_.depth == CheckDepth::spot;
  // Only the reference can tell which values that are not finite are meant to be so.
  const double budget =
      options_.depth == CheckDepth::all || has_odd_inputs_ ? INFINITY : (spot ? spot_budget : sample_budget);
  RowSample sample = choose_rows(definition_.problem(), budget, spot, options_.seed);
  if (!options_.reads_mask) return sample;
  // These are the keys whose dv can be checked.
  for (std::size_t i = 0, count = sample.keys.size(); i < count; ++i) {
    const RowPosition key = sample.keys[i];
    const RevealedKeys& revealed = definition_.revealed(key.entry);
    for (std::int64_t column = 0; key.row == 0 && column < revealed.count(); ++column)
      sample.keys.push_back({key.entry, key.head, revealed.key_of(column)});
  }
  sort_distinct(sample.keys);
  return sample;
}

bool Judge::needs_screen() const {
  const Problem& problem = definition_.problem();
  const RowSample& sample = rows_.sample();
  return std::ssize(sample.queries) < problem.total_queries() * problem.heads ||
         (problem.has_backward() && std::ssize(sample.keys) < problem.total_keys() * problem.kv_heads);
}

void Judge::judge_suspects(const Sketch& screen, const Sketch& results, Judgement& judgement) const {
  Suspects suspects = find_suspects(definition_.problem(), screen, results, rows_.sample(),
                                    {expected_gradient_error(judgement), options_.tolerance.has_value()});
  ExactRows rows(definition_, std::move(suspects.rows), pool_);
  Judgement worst =
      rows.sample().queries.empty() && rows.sample().keys.empty() ? Judgement{} : judge_rows(rows, true);
  for (std::size_t i = 0; i < screen.parts().size(); ++i) {
    Deviation& deviation = deviation_of(judgement, screen.parts()[i].member);
    deviation.rows_screened = suspects.rows_screened[i];
    // A right kernel's figures stay those of the sample, which is the same for every backend.
    if (worst.faults.empty()) continue;
    const Deviation& found = deviation_of(worst, screen.parts()[i].member);
    deviation.max_abs = std::max(deviation.max_abs, found.max_abs);
    deviation.worst_row_ratio = std::max(deviation.worst_row_ratio, found.worst_row_ratio);
  }
  std::ranges::move(worst.faults, std::back_inserter(judgement.faults));
  judgement.misplaces_non_finite |= worst.misplaces_non_finite;
}

Judgement Judge::judge() {
  Judgement judgement = judge_rows(rows_, false);
  if (definition_.problem().bias_grad) judge_biases(judgement);
  return judgement;
}

void Judge::judge_biases(Judgement& judgement) {
  const Problem& problem = definition_.problem();
  const bool too_long_for_a_spot_check =
      options_.depth == CheckDepth::spot &&
      problem.total_queries() * problem.heads * problem.kv_len > spot_bias_scores;
  const bool compared = judgement.gradient_deviation && !too_long_for_a_spot_check;
  if (!compared && has_odd_inputs_) return;
  // A dropout mask that is read from the output may differ from call to call.
  if (compared && (!biases_ || options_.reads_mask)) biases_.emplace(definition_, host_, pool_);
  const auto conclude = [&](std::string_view name, TensorMember member,
                            std::optional<Deviation> GradientDeviation::* figure) {
    const TensorView& view = host_.*member;
    if (!view) return;
    const Tally tally = compared ? biases_->tally(member, has_odd_inputs_) : Tally();
    const Deviation deviation =
        tally.deviation(count_non_finite(view, pool_),
                        element_count(view.shape) / (member == &Tensors::dmask ? view.shape[3] : 1));
    std::ranges::copy(tally.faults(name, deviation, options_.tolerance),
                      std::back_inserter(judgement.faults));
    judgement.misplaces_non_finite |= deviation.non_finite > 0 || tally.swallows_nan();
    if (compared) (*judgement.gradient_deviation).*figure = deviation;
  };
  conclude("dmask", &Tensors::dmask, &GradientDeviation::dmask);
  conclude("dsinks", &Tensors::dsinks, &GradientDeviation::dsinks);
}

Judgement Judge::judge_rows(ExactRows& rows, bool are_suspects) const {
  const Problem& problem = definition_.problem();
  Judgement judgement;
  if (!spoilt_heads_.empty()) {
    judgement.warnings.emplace_back(
        "k or v holds NaN or infinity, which a kernel may spread to rows that do not see it");
  }
  const bool compared = options_.depth != CheckDepth::finite_only;
  if (!compared && has_odd_inputs_) return judgement;

  // Merged in order, so that the figures do not depend on the threads.
  std::vector<Tallies> parts(
      std::min(ExactRows::parts, rows.sample().queries.size() + rows.sample().keys.size()));
  rows.visit([&](std::size_t part, const Answer& answer) {
    thread_local std::vector<double> actual;
    definition_.load(answer.member, answer.position, actual);
    const std::int64_t kv_head =
        answer.position.head / (is_key_shaped(answer.member) ? 1 : definition_.group());
    const bool spoilt =
        !spoilt_heads_.empty() && spoilt_heads_[answer.position.entry * problem.kv_heads + kv_head];
    parts[part]
        .of(answer.member)
        .add(answer, actual, (host_.*answer.member).dtype,
             spoilt || (answer.is_one_of_several && has_odd_inputs_));
    parts[part].ill_conditioned += answer.ill_conditioned ? 1 : 0;
  });
  Tallies all;
  for (Tallies& part : parts) {
    for (const TensorMember member : judged_tensors) all.of(member).merge(part.of(member));
    all.ill_conditioned += part.ill_conditioned;
  }

  const auto conclude = [&](std::string_view name, TensorMember member) {
    const Tally& tally = all.of(member);
    const std::int64_t total = is_key_shaped(member) ? problem.total_keys() * problem.kv_heads
                                                     : problem.total_queries() * problem.heads;
    // Minus infinity is the LSE of an empty row, so only the checked rows can tell where it is wrong.
    const std::int64_t excused =
        member == &Tensors::lse && !are_suspects ? count_minus_infinity(host_.lse) : 0;
    const Deviation deviation =
        tally.deviation(are_suspects ? 0 : count_non_finite(host_.*member, pool_) - excused, total);
    std::ranges::copy(are_suspects ? faults_of_worst_rows(tally, name, deviation, options_.tolerance)
                                   : tally.faults(name, deviation, options_.tolerance),
                      std::back_inserter(judgement.faults));
    judgement.misplaces_non_finite |= deviation.non_finite > 0 || tally.swallows_nan();
    return deviation;
  };
  judgement.deviation = conclude("out", &Tensors::out);
  if (problem.has_backward()) {
    judgement.gradient_deviation = {conclude("dq", &Tensors::dq), conclude("dk", &Tensors::dk),
                                    conclude("dv", &Tensors::dv)};
  }
  if (problem.return_lse) judgement.lse_deviation = conclude("lse", &Tensors::lse);
  if (!compared) {
    judgement.lse_deviation.reset();
    judgement.deviation.reset();
    judgement.gradient_deviation.reset();
  }
  if (options_.reads_mask) {
    std::ranges::copy(faults_of_draws(problem, rows.sample().queries, rows.draws()),
                      std::back_inserter(judgement.faults));
  }
  if (all.ill_conditioned > 0) {
    judgement.warnings.push_back(fmt::format(
        "in {} of the checked rows the scores or mask values are so large that {} cannot tell "
        "them apart; a correct kernel may differ from float64 there, so those rows are judged loosely",
        all.ill_conditioned, problem.dtype == DType::float64 ? "float64" : "float32"));
  }
  return judgement;
}

void thin_for_spot_check(const Problem& problem, const Tensors& host, std::uint64_t seed) {
  if (problem.embed_dim) return thin_layer_gradient(problem, host, seed);
  const RowSample sample = choose_rows(problem, spot_budget, true, seed);
  if (!sample.is_thinned || sample.keys.empty()) return;
  const auto [entry, kv_head, first_key] = sample.keys[0];
  const std::int64_t group = problem.heads / problem.kv_heads;
  const std::vector<double> zeros(static_cast<std::size_t>(problem.value_dim));
  for (RowPosition query{entry, kv_head * group, 0}; query.head < (kv_head + 1) * group; ++query.head) {
    for (query.row = 0; query.row < problem.seq_len_of(entry); ++query.row) {
      if (std::ranges::binary_search(sample.queries, query)) continue;
      store_elements(host.grad_out.data, host.grad_out.dtype, offset_of(host, &Tensors::grad_out, query),
                     zeros);
    }
  }
}

}  // namespace sdpa
