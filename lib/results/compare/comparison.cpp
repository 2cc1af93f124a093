#include "results/compare/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/errors.hpp"

namespace sdpa {
namespace {

/// Reordering a sum moves the error by tens of percent; a lower precision anywhere multiplies it.
constexpr double rmse_growth_limit = 2;
constexpr double worst_growth_limit = 8;

std::string accuracy_loss(std::string_view tensor, const Deviation& base, const Deviation& next) {
  if (next.non_finite > base.non_finite)
    return fmt::format("{} has {} non-finite values", tensor, next.non_finite);
  const auto loss = [&](std::string_view name, std::optional<double> before, std::optional<double> after,
                        double limit) -> std::string {
    if (!before || !after || *after <= limit * *before) return "";
    // An error that grew, but is still well below that of plain arithmetic in this dtype, is no loss.
    const auto ratio =
        *before > 0 && base.error_ratio ? *base.error_ratio * *after / *before : next.error_ratio;
    if (ratio && *ratio <= 0.5) return "";
    return fmt::format("{} of {} rose from {:.1e} to {:.1e}", name, tensor, *before, *after);
  };
  const std::string overall = loss("rmse", base.rmse, next.rmse, rmse_growth_limit);
  return overall.empty() ? loss("max_abs", base.max_abs, next.max_abs, worst_growth_limit) : overall;
}

/// Another sample of keys may have sums over far fewer queries, so only the errors for their size compare.
std::string loss_over_keys(std::string_view tensor, const Deviation& base, const Deviation& next) {
  if (base.rows_checked == next.rows_checked) return accuracy_loss(tensor, base, next);
  const double before = base.error_ratio.value_or(0);
  const double after = next.error_ratio.value_or(0);
  if (after <= rmse_growth_limit * std::max(before, 1.0)) return "";
  return fmt::format("error_ratio of {} rose from {:.3g} to {:.3g}", tensor, before, after);
}

std::string accuracy_loss(const Row& base, const Row& next) {
  std::vector<std::string> losses;
  const auto add = [&](std::string_view tensor, const auto& before, const auto& after) {
    if (before && after) losses.push_back(accuracy_loss(tensor, *before, *after));
  };
  add("the output", base.deviation, next.deviation);
  add("the LSE", base.lse_deviation, next.lse_deviation);
  if (base.gradient_deviation && next.gradient_deviation) {
    const GradientDeviation& before = *base.gradient_deviation;
    const GradientDeviation& after = *next.gradient_deviation;
    add("dq", before.dq, after.dq);
    if (before.dk && after.dk) losses.push_back(loss_over_keys("dk", *before.dk, *after.dk));
    if (before.dv && after.dv) losses.push_back(loss_over_keys("dv", *before.dv, *after.dv));
    if (before.dx && after.dx) losses.push_back(loss_over_keys("dx", *before.dx, *after.dx));
    add("dmask", before.dmask, after.dmask);
    add("dsinks", before.dsinks, after.dsinks);
  }
  std::erase(losses, "");
  return join(losses, "; ");
}

/// Empty if nothing was lost, or if it cannot be told.
std::string loss_of(const Row& base, const Row& next) {
  if (next.status != Status::ok) return "";
  if (base.status == Status::ok) return accuracy_loss(base, next);
  const bool has_loosened = base.status == Status::wrong && next.tolerance > base.tolerance;
  return has_loosened ? "it was wrong, and is ok under a looser tolerance" : "";
}

/// Work that moves into `prepare` leaves the timer, so it must not make a slowdown pass.
void weigh_untimed_work(const Row& base, const Row& next, double threshold, ComparedRow& row) {
  const auto shown = [](const Row& side) {
    return side.prepare_ms ? fmt::format("{:.3f} ms", *side.prepare_ms) : "none";
  };
  Finding& finding = row.finding;
  // It is timed once, and so only roughly.
  constexpr double most_noise = 4;
  const double moved_ms = next.prepare_ms.value_or(0) - most_noise * base.prepare_ms.value_or(0);
  if (moved_ms > 0 && row.base_ms && row.new_ms && !fails(finding.verdict, false) &&
      *row.new_ms + moved_ms > (1 + threshold) * *row.base_ms) {
    finding.verdict = Verdict::inconclusive;
    finding.ci95.reset();
    finding.note = "it would be slower if its added `prepare` were timed";
  }
  finding.add_note(fmt::format("untimed prepare: {}, then {}", shown(base), shown(next)));
}

Finding judge_statuses(const Row& base, const Row& next) {
  const std::string reasons = join((next.status == Status::ok ? base : next).reasons, "; ");
  const std::string why = reasons.empty() ? "" : ": " + reasons;
  if (base.status == next.status)
    return {.verdict = Verdict::same, .note = name_of(base.status) + " on both sides" + why};
  if (next.status == Status::ok)
    return {.verdict = Verdict::added, .note = "was " + name_of(base.status) + why};
  const bool worse = base.status == Status::ok || is_failure(next.status);
  return {.verdict = worse ? Verdict::broken : Verdict::same,
          .note = fmt::format("was {}, now {}{}", name_of(base.status), name_of(next.status), why)};
}

}  // namespace

const std::string& name_of(Verdict verdict) {
  static const std::vector<std::string> names{"same",          "faster", "slower",  "inconclusive",
                                              "less_accurate", "broken", "missing", "new"};
  return names[static_cast<std::size_t>(verdict)];
}

const std::string& name_of(Outcome outcome) {
  static const std::vector<std::string> names{"pass", "fail", "undecided"};
  return names[static_cast<std::size_t>(outcome)];
}

bool fails(Verdict verdict, bool strict) {
  if (verdict == Verdict::inconclusive) return strict;
  return verdict != Verdict::same && verdict != Verdict::faster && verdict != Verdict::added;
}

void Comparison::add(ComparedRow row) {
  if (strict ? row.new_status != Status::ok : is_failure(row.new_status))
    row.finding.verdict = Verdict::broken;
  rows.push_back(std::move(row));
}

std::size_t Comparison::count(Verdict verdict) const {
  return std::ranges::count_if(rows, [&](const ComparedRow& row) { return row.finding.verdict == verdict; });
}

bool Comparison::compared_any() const { return std::ranges::any_of(rows, &ComparedRow::ran_on_both); }

bool Comparison::decided_nothing() const {
  return std::ranges::all_of(rows, [](const ComparedRow& row) {
    return !row.ran_on_both || row.finding.verdict == Verdict::inconclusive;
  });
}

std::size_t Comparison::count_suspects() const {
  return std::ranges::count_if(rows, [&](const ComparedRow& row) {
    const double ratio = row.finding.ratio.value_or(1);
    // A ratio has been through logarithms, which must not take exactly 1.5 below the limit.
    return row.finding.verdict == Verdict::inconclusive && ratio >= overwhelming_ratio - 1e-9 &&
           ratio > 1 + threshold;
  });
}

Outcome Comparison::outcome() const {
  const auto has_failed = [&](const ComparedRow& row) { return fails(row.finding.verdict, strict); };
  if (!compared_any() || std::ranges::any_of(rows, has_failed)) return Outcome::fail;
  return decided_nothing() || count_suspects() > 0 ? Outcome::undecided : Outcome::pass;
}

ComparedRow compare_rows(const Row& base, const Row& next, Finding by_time, Allowance allowance) {
  ComparedRow row{.id = next.id, .name = next.item.name, .backend = next.backend, .new_status = next.status};
  if (base.timing && base.status == Status::ok) row.base_ms = base.timing->median_ms;
  if (next.timing && next.status == Status::ok) row.new_ms = next.timing->median_ms;
  row.ran_on_both = base.status == Status::ok && next.status == Status::ok;
  row.finding = row.ran_on_both ? std::move(by_time) : judge_statuses(base, next);
  if (const auto& times = row.finding.times_ms) {
    row.base_ms = (*times)[0];
    row.new_ms = (*times)[1];
  }
  const std::string loss = loss_of(base, next);
  if (!loss.empty() && allowance.has_tolerance) {
    row.finding.add_note(loss + ", within its tolerance");
  } else if (!loss.empty()) {
    row.finding.note = loss + (row.finding.verdict == Verdict::slower ? "; it is slower too" : "");
    row.finding.verdict = Verdict::less_accurate;
    if (next.approximate == true)
      row.finding.add_note("a kernel's own tolerance does not excuse that, and --tolerance would");
  }
  if (row.ran_on_both && (base.prepare_ms || next.prepare_ms))
    weigh_untimed_work(base, next, allowance.threshold, row);
  return row;
}

double parse_threshold(const std::string& text) {
  std::string_view digits = trim(text);
  const bool percent = digits.ends_with('%');
  if (percent) digits.remove_suffix(1);
  const auto number = parse_number(digits);
  if (!number || !(*number >= 0 && *number <= 1e6)) {
    throw InputError(
        fmt::format("got {}, expected a percentage such as 5%, or a fraction such as 0.05", in_quotes(text)));
  }
  // Few accept half as slow again, and many would write 0.5 for half a percent.
  if (!percent && *number >= 0.5) {
    throw InputError(fmt::format("{0} is ambiguous; write {0}% or {1}%", *number, *number * 100));
  }
  return percent ? *number / 100 : *number;
}

}  // namespace sdpa
