#include "results/compare/judge_runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

/// Fewer can show a large change, but too little of the noise to rule one out.
constexpr std::size_t repetitions_for_same = 4;
/// What a fresh process, with its memory laid out anew, does to a ratio on a steady machine.
constexpr double least_drift = 0.015;
/// What the control workload misses of an unsteady machine grows with what it shows, up to this.
constexpr double most_missed = 0.035;
/// Without a control workload nothing shows whether the machine was steady.
constexpr double blind_drift = 0.025;
/// A kernel may feel this many times what the control workload does.
constexpr double most_sensitivity = 1.3;
/// Other work may have interrupted one run and not the other, which the control workload does not show.
constexpr double interruption_ratio_between_runs = 1.5;

bool has_control(const Timing& timing) { return !timing.control_ms.empty(); }

/// The logarithm of a row's time; if `relative`, over the control workload's. It needs two repetitions.
Estimate level_of(const Timing& timing, Average average, bool relative) {
  const bool paired = timing.control_ms.size() == timing.samples_ms.size();
  const double usual_control = relative ? median_of(timing.control_ms) : 1;
  std::vector<double> values(timing.samples_ms.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double control = relative && paired ? timing.control_ms[i] : usual_control;
    values[i] = log_time(average_of(timing.samples_ms[i], average)) - log_time(control);
  }
  return robust_mean(std::move(values), 5);
}

/// The logarithm of the fastest repetition of `slow` over the slowest of `fast`. Zero with fewer than three.
double least_gap(const Timing& fast, const Timing& slow, Average average) {
  if (std::min(fast.samples_ms.size(), slow.samples_ms.size()) < 3) return 0;
  double slowest = 0;
  double fastest = INFINITY;
  for (const auto& repetition : fast.samples_ms) slowest = std::max(slowest, average_of(repetition, average));
  for (const auto& repetition : slow.samples_ms) fastest = std::min(fastest, average_of(repetition, average));
  return log_time(fastest) - log_time(slowest);
}

/// Yuen's form of Welch's rule for the difference of two estimates.
Estimate difference(const Estimate& base, const Estimate& next) {
  const double variance = base.variance + next.variance;
  const double spread =
      base.variance * base.variance / base.freedom + next.variance * next.variance / next.freedom;
  const double fewest = std::min(base.freedom, next.freedom);
  // The rule is too generous with two repetitions.
  return {next.centre - base.centre, variance,
          spread > 0 && fewest > 1 ? variance * variance / spread : fewest};
}

/// A fixed allowance, and the spread of the control workload over both runs.
double estimate_drift(const std::vector<const Timing*>& base, const std::vector<const Timing*>& next) {
  std::vector<double> controls;
  for (const auto* run : {&base, &next}) {
    if (std::ranges::none_of(*run, [](const Timing* timing) { return has_control(*timing); }))
      return blind_drift;
    for (const Timing* timing : *run)
      std::ranges::transform(timing->control_ms, std::back_inserter(controls), log_time);
  }
  const double centre = median_of(controls);
  for (double& control : controls) control = std::abs(control - centre);
  constexpr double deviations_per_median = 1.4826;
  return std::hypot(least_drift, std::min(deviations_per_median * median_of(controls), most_missed));
}

SharedNoise noise_of(const std::vector<const Timing*>& run, bool relative) {
  std::vector<Estimate> levels;
  for (const Timing* timing : run) {
    if (timing->samples_ms.size() > 1 && (!relative || has_control(*timing)))
      levels.push_back(level_of(*timing, Average::median, relative));
  }
  return fit_shared_noise(levels);
}

/// A change in the repetitions' averages, as measured and as corrected by the control workload.
struct RunChange {
  Change change;
  std::string advice;  ///< What would settle it.
};

RunChange change_between(const Timing& base, const Timing& next, Average average, const RunRules& rules) {
  const auto change_in = [&](const RunRules::Noise& noise, bool relative) {
    return difference(noise.base.moderate(level_of(base, average, relative)),
                      noise.next.moderate(level_of(next, average, relative)));
  };
  const Estimate measured = change_in(rules.measured, false);
  const Estimate corrected =
      has_control(base) && has_control(next) ? change_in(rules.corrected, true) : measured;
  const double machine = measured.centre - corrected.centre;
  const double least = corrected.centre - (most_sensitivity - 1) * std::max(machine, 0.0);
  const double most = corrected.centre - (most_sensitivity - 1) * std::min(machine, 0.0);
  // Noise that the control explains, or that is only the control's, does not count.
  const auto own_reach = [&](double rate) { return std::min(measured.reach(rate), corrected.reach(rate)); };
  const auto normal_reach = [](double rate, double deviation) {
    return student_critical_value(rate, 1e3) * deviation;
  };

  constexpr double row_tail = 0.025;
  const double reach = std::hypot(own_reach(row_tail), normal_reach(row_tail, least_drift));
  Change change{level_of(base, average, false).centre, level_of(next, average, false).centre,
                std::min(measured.centre - reach, least - own_reach(row_tail)),
                std::max(measured.centre + reach, most + own_reach(row_tail))};
  const double tail = false_alarm_rate / static_cast<double>(rules.rows);
  const double drift_reach = normal_reach(tail, rules.drift);
  if (std::abs(measured.centre) <= own_reach(tail) ||
      std::max(least, -most) <= std::hypot(corrected.reach(tail), drift_reach))
    change.include_no_change();
  change.bound_by_evidence(std::min(least_gap(base, next, average), least),
                           std::max(-least_gap(next, base, average), most));

  if (std::abs(machine) > measured.reach(tail) && std::abs(machine) > std::log1p(rules.threshold) / 2) {
    return {change,
            fmt::format("the control workload changed by {:+.0f}%, so the machine was not the same; `ab` "
                        "would settle it",
                        100 * std::expm1(machine))};
  }
  if (measured.reach(tail) <= drift_reach)
    return {change, "separate runs drift by about this much; `ab` would settle it"};
  return {change, fmt::format("the repetitions are too noisy; --repetitions {} or `ab` may settle it",
                              4 * std::min(base.samples_ms.size(), next.samples_ms.size()))};
}

}  // namespace

RunRules rules_for(double threshold, const std::vector<const Timing*>& base,
                   const std::vector<const Timing*>& next) {
  return {threshold,
          base.size(),
          estimate_drift(base, next),
          {noise_of(base, false), noise_of(next, false)},
          {noise_of(base, true), noise_of(next, true)}};
}

Finding judge_runs(const Timing& base, const Timing& next, const RunRules& rules) {
  const std::size_t repetitions = std::min(base.samples_ms.size(), next.samples_ms.size());
  const std::string too_few = fmt::format("{} repetition{} too few; run both again with --repetitions 10",
                                          repetitions, repetitions == 1 ? " is" : "s are");
  const auto judge = [&](const Change& medians, const Change& means) {
    return judge_change(medians, means, rules.threshold, interruption_ratio_between_runs);
  };
  if (repetitions < 2) {
    Finding finding = judge({log_time(base.median_ms), log_time(next.median_ms)},
                            {log_time(base.mean_ms), log_time(next.mean_ms)});
    finding.add_note(too_few);
    return finding;
  }

  const RunChange medians = change_between(base, next, Average::median, rules);
  const RunRules unpooled{rules.threshold, rules.rows, rules.drift};
  Finding finding = judge(medians.change, change_between(base, next, Average::mean, unpooled).change);
  if (finding.verdict == Verdict::same && repetitions < repetitions_for_same)
    finding = {.ratio = finding.ratio, .times_ms = finding.times_ms};
  if (finding.verdict == Verdict::inconclusive)
    finding.add_note(repetitions < repetitions_for_same ? too_few : medians.advice);
  return finding;
}

}  // namespace sdpa
