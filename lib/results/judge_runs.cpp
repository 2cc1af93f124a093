#include "results/judge_runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "results/statistics.hpp"

namespace sdpa {
namespace {

/// Fewer can show a large change, but too little of the noise to rule one out.
constexpr std::size_t repetitions_for_same = 4;
/// What a fresh process, with its memory laid out anew, does to a ratio on a steady machine.
constexpr double least_drift = 0.015;
/// Without a control workload nothing shows whether the machine was steady.
constexpr double blind_drift = 0.025;
/// A kernel may feel this many times what the control workload does.
constexpr double most_sensitivity = 1.3;

/// The logarithm of a row's time. It needs two repetitions.
Estimate level_of(const Timing& timing) {
  std::vector<double> values;
  values.reserve(timing.samples_ms.size());
  for (const auto& repetition : timing.samples_ms) values.push_back(log_time(median_of(repetition)));
  return robust_mean(std::move(values), 5);
}

double log_control(const Timing& timing) { return log_time(median_of(timing.control_ms)); }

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

/// A fixed allowance, and the control workload's own noise.
double estimate_drift(const std::vector<const Timing*>& base, const std::vector<const Timing*>& next) {
  double variance = 0;
  for (const auto* run : {&base, &next}) {
    std::vector<double> variances;
    for (const Timing* timing : *run) {
      std::vector<double> controls(timing->control_ms.size());
      std::ranges::transform(timing->control_ms, controls.begin(), log_time);
      // The variance of a median.
      if (controls.size() > 1)
        variances.push_back(std::numbers::pi / 2 * variance_of(controls) / controls.size());
    }
    if (variances.empty()) return blind_drift;
    variance += median_of(std::move(variances));
  }
  return std::sqrt(least_drift * least_drift + variance);
}

SharedNoise noise_of(const std::vector<const Timing*>& run) {
  std::vector<Estimate> levels;
  for (const Timing* timing : run) {
    if (timing->samples_ms.size() > 1) levels.push_back(level_of(*timing));
  }
  return fit_shared_noise(levels);
}

}  // namespace

RunRules rules_for(double threshold, const std::vector<const Timing*>& base,
                   const std::vector<const Timing*>& next) {
  return {threshold, base.size(), estimate_drift(base, next), noise_of(base), noise_of(next)};
}

Finding judge_runs(const Timing& base, const Timing& next, const RunRules& rules) {
  const std::size_t repetitions = std::min(base.samples_ms.size(), next.samples_ms.size());
  const std::string too_few = fmt::format("{} repetition{} too few; run both again with --repetitions 10",
                                          repetitions, repetitions == 1 ? " is" : "s are");
  if (repetitions < 2)
    return {.ratio = std::exp(log_time(next.median_ms) - log_time(base.median_ms)), .note = too_few};

  const Estimate change =
      difference(rules.base_noise.moderate(level_of(base)), rules.new_noise.moderate(level_of(next)));
  const bool controlled = !base.control_ms.empty() && !next.control_ms.empty();
  const double machine = controlled ? log_control(next) - log_control(base) : 0;
  const double least = change.centre - most_sensitivity * std::max(machine, 0.0);
  const double most = change.centre - most_sensitivity * std::min(machine, 0.0);
  const auto drift_reach = [&](double tail) { return student_critical_value(tail, 1e3) * rules.drift; };
  const auto full_reach = [&](double tail) { return std::hypot(change.reach(tail), drift_reach(tail)); };

  const double limit = std::log1p(rules.threshold);
  const double tail = false_alarm_rate / static_cast<double>(rules.rows);
  // Past the threshold by more than the repetitions' noise, at this row's rate. And, corrected, past the
  // threshold, and past no change by more than all noise, at the whole sweep's rate.
  const auto is_beyond = [&](double measured, double corrected) {
    return measured > limit + change.reach(false_alarm_rate) && corrected > std::max(limit, full_reach(tail));
  };
  const double plain_reach =
      std::hypot(change.reach(false_alarm_rate), student_critical_value(false_alarm_rate, 1e3) * least_drift);
  Finding finding{.ratio = std::exp(change.centre),
                  .ci95 = {{std::exp(least - full_reach(0.025)), std::exp(most + full_reach(0.025))}}};
  if (is_beyond(change.centre, least)) {
    finding.verdict = Verdict::slower;
  } else if (is_beyond(-change.centre, -most)) {
    finding.verdict = Verdict::faster;
  } else if (repetitions < repetitions_for_same) {
    finding.note = too_few;
  } else if (change.centre + plain_reach <= limit &&
             change.centre - machine + change.reach(false_alarm_rate) <= limit) {
    finding.verdict = Verdict::same;
    if (change.centre < -limit) finding.note = "no slower, and perhaps faster";
  } else if (std::abs(machine) > change.reach(tail) && std::abs(machine) > limit / 2) {
    finding.note = fmt::format(
        "the control workload changed by {:+.0f}%, so the machine was not the same; `ab` would settle it",
        100 * std::expm1(machine));
  } else if (change.reach(tail) > drift_reach(tail)) {
    finding.note =
        fmt::format("the repetitions are too noisy; --repetitions {} or `ab` may settle it", 4 * repetitions);
  } else {
    finding.note = "separate runs drift by about this much; `ab` would settle it";
  }
  return finding;
}

}  // namespace sdpa
