#include "results/compare/judge_pairs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

/// The standard deviation that a pair of processes adds to a ratio's logarithm, and how many are allowed for.
constexpr double process_luck = 0.01;
constexpr double luck_deviations = 2;
/// Other work interrupts both sides alike, so little is allowed for it.
constexpr double interruption_ratio_in_turns = 1.1;

/// A round is a median already, so a few of them are not trimmed.
Estimate over_rounds(const std::vector<double>& values) {
  return robust_mean(values, values.size() < 10 ? 10 : 5);
}

double log_mean_time(const Samples& turns) {
  std::vector<double> means(turns.size());
  std::ranges::transform(turns, means.begin(), mean_of);
  return log_time(mean_of(means));
}

}  // namespace

void PairJudge::add_round(const Samples& base, const Samples& next, bool same_processes) {
  std::vector<double> ratios(base.size());
  std::vector<double> levels(base.size());
  for (std::size_t i = 0; i < ratios.size(); ++i) {
    ratios[i] = log_time(median_of(next.at(i))) - log_time(median_of(base[i]));
    levels[i] = log_time(median_of(base[i])) + ratios[i] / 2;
  }
  medians_.ratios.push_back(median_of(std::move(ratios)));
  medians_.levels.push_back(median_of(std::move(levels)));
  means_.ratios.push_back(log_mean_time(next) - log_mean_time(base));
  means_.levels.push_back((log_mean_time(next) + log_mean_time(base)) / 2);
  if (!same_processes) rounds_of_each_pair_.push_back(0);
  ++rounds_of_each_pair_.back();
}

Change PairJudge::change_in(const Rounds& evidence, double luck_reach, bool last_look) const {
  // The last look has half of the error rate. The others' shares, 1/8, 3/40, 1/20 and so on, add up to the
  // rest.
  const auto count = static_cast<double>(rounds());
  const double tail = false_alarm_rate / 2 * (last_look ? 1 : (least_rounds - 1) / (count * (count - 1)));
  const Estimate ratio = over_rounds(evidence.ratios);
  const double level = over_rounds(evidence.levels).centre;
  const auto reach = [&](double rate) { return std::hypot(ratio.reach(rate), luck_reach); };
  Change change{level - ratio.centre / 2, level + ratio.centre / 2, ratio.centre - reach(tail),
                ratio.centre + reach(tail)};
  // One pair of processes can be far more unlucky than the allowance.
  const bool awaits_another_pair = luck_reach > 0 && rounds_of_each_pair_.size() == 1 && !last_look;
  if (awaits_another_pair || std::abs(ratio.centre) <= reach(tail / static_cast<double>(cases_)))
    change.include_no_change();
  const auto [lowest, highest] = std::ranges::minmax(evidence.ratios);
  change.bound_by_evidence(lowest, highest);
  return change;
}

Finding PairJudge::judge_with(double luck_reach, bool last_look) const {
  const Change medians = change_in(medians_, luck_reach, last_look);
  Finding finding = judge_change(medians, change_in(means_, luck_reach, last_look), threshold_,
                                 interruption_ratio_in_turns);
  const bool may_be_faster = finding.verdict == Verdict::same && medians.low < -std::log1p(threshold_);
  if (may_be_faster && !last_look) finding.verdict = Verdict::inconclusive;
  return finding;
}

bool PairJudge::wants_new_processes() const {
  return rounds() >= least_rounds && judge_with(0, false).verdict != Verdict::inconclusive &&
         rounds_of_each_pair_.back() >= std::min<double>(least_rounds, rounds_of_each_pair_.front());
}

Finding PairJudge::judge(bool last_look) const {
  if (rounds() < least_rounds) return {.note = "too few rounds were timed"};
  double sharing = 0;
  for (const double count : rounds_of_each_pair_) sharing += count * (count - 1);
  const double luck_reach =
      luck_deviations * process_luck * std::sqrt(sharing) / static_cast<double>(rounds());

  Finding finding = judge_with(luck_reach, last_look);
  for (const double ratio : medians_.ratios) finding.round_ratios.push_back(std::exp(ratio));
  if (finding.verdict == Verdict::inconclusive) {
    finding.add_note(fmt::format(
        "undecided after {} rounds; a larger --max-seconds or --threshold may settle it", rounds()));
  }
  return finding;
}

}  // namespace sdpa
