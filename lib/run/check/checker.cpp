#include "run/check/checker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/declaration.hpp"
#include "run/check/isolate.hpp"
#include "run/contenders/interruption.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

constexpr std::size_t most_findings = 12;
/// A crash costs a new process and a hang a whole --timeout, so patience is counted in time too.
constexpr double longest_shrinking_seconds = 45;
constexpr double longest_failing_seconds = 120;
/// After so many failures with all that a shrunk one needs, the time goes to other cases.
constexpr std::int64_t most_repeated_failures = 3;

/// One way to a finding. It may have several, such as large scores and a large scale.
struct Trigger {
  Probe shrunk;
  std::string symptom;
  std::size_t finding;
  std::int64_t failures = 1;
  bool is_sure = true;  ///< No case that has all of it has passed.
};

class Checker {
 public:
  Checker(Contender& contender, const ProbePlan& plan, const TrialSettings& settings, double max_seconds,
          const CheckListener& listener)
      : prober_(contender, settings, plan.checks_invariance, plan.mask_function),
        plan_(plan),
        max_seconds_(max_seconds),
        listener_(listener) {
    report_.backend = contender.name();
    report_.planned = std::ssize(plan.fixed) + plan.search.cases;
    if (plan.checks_invariance) report_.compared = 0;
  }

  CheckReport run() {
    report_.coverage = follow_plan(
        plan_,
        [&](const Probe& probe) {
          try {
            return try_probe(probe);
          } catch (const Interrupted&) {
            report_.ending = Ending::interrupted;
            return ProbeOutcome::stop;
          }
        },
        [&](const Probe& probe) { report_.refused_fixed.push_back(probe); });
    std::ranges::stable_sort(report_.findings, std::greater{}, [](const CheckFinding& finding) {
      return std::pair(severity_of(finding.row), finding.cases);
    });
    report_.seconds = seconds();
    return std::move(report_);
  }

 private:
  double seconds() const { return clock_.milliseconds() / 1000; }

  ProbeOutcome try_probe(const Probe& probe) {
    if (report_.findings.size() >= most_findings || failing_seconds_ > longest_failing_seconds)
      report_.ending = Ending::enough_failures;
    if (seconds() > max_seconds_) report_.ending = Ending::out_of_time;
    if (report_.ending != Ending::complete) return ProbeOutcome::stop;
    const auto done = report_.passed + report_.failed + report_.skipped + std::ssize(report_.refused_fixed);
    listener_.on_progress(
        std::max(static_cast<double>(done) / static_cast<double>(report_.planned), seconds() / max_seconds_),
        probe);
    if (would_fail_again(probe)) {
      ++report_.skipped;
      return ProbeOutcome::skipped;
    }
    const double before = seconds();
    const Row row = prober_.run(probe);
    if (prober_.has_compared()) ++*report_.compared;
    if (is_failure(row.status)) {
      ++report_.failed;
      explain(probe, row);
      failing_seconds_ += seconds() - before;
    } else if (row.status == Status::ok) {
      ++report_.passed;
      for (Trigger& trigger : triggers_) trigger.is_sure &= !has_all_of(probe, trigger.shrunk);
    } else {
      count_refusal(row);
      return ProbeOutcome::refused;
    }
    return ProbeOutcome::taken;
  }

  /// A sweep's cases are the user's own, and all run.
  bool would_fail_again(const Probe& probe) const {
    const bool is_searching =
        report_.passed + report_.failed + std::ssize(report_.refused_fixed) >= std::ssize(plan_.fixed);
    return is_searching && std::ranges::any_of(triggers_, [&](const Trigger& trigger) {
             return trigger.failures >= most_repeated_failures * (trigger.is_sure ? 1 : 10) &&
                    has_all_of(probe, trigger.shrunk);
           });
  }

  void count_refusal(const Row& row) {
    ++report_.refused;
    for (const std::string& whole : row.reasons) {
      const std::string reason = whole.substr(0, whole.find('\n'));
      std::string kind = reason;
      std::erase_if(kind, [](unsigned char letter) { return std::isalpha(letter) == 0; });
      ++report_.refusals[first_reasons_.try_emplace(kind, reason).first->second];
    }
  }

  void explain(const Probe& probe, const Row& row) {
    const std::string symptom = symptom_of(row);
    const double severity = severity_of(row);
    // A gross error is not put down to a slight one, which it would then hide.
    const auto is_alike = [&](const Trigger& trigger) {
      return trigger.symptom == symptom &&
             severity_of(report_.findings[trigger.finding].row) >= std::min(severity / 10, 50.0);
    };
    for (Trigger& trigger : triggers_) {
      if (!is_alike(trigger) || !has_all_of(probe, trigger.shrunk)) continue;
      ++trigger.failures;
      ++report_.findings[trigger.finding].cases;
      return;
    }
    listener_.on_failure(probe, row);
    // It stays as it is if the shrinking is interrupted.
    report_.findings.push_back({.first = probe, .row = row});
    Isolator isolator(prober_, probe, row,
                      std::clamp(max_seconds_ - seconds(), 0.0, longest_shrinking_seconds));
    const Probe shrunk = isolator.shrink_in_place();
    const auto known = std::ranges::find_if(triggers_, [&](const Trigger& trigger) {
      return is_alike(trigger) && need_the_same_options(shrunk, trigger.shrunk);
    });
    if (known != triggers_.end()) {
      report_.findings.pop_back();
      ++report_.findings[known->finding].cases;
      triggers_.push_back({shrunk, symptom, known->finding});
      return;
    }
    const CheckFinding& finding = report_.findings.back() = isolator.confirm();
    triggers_.push_back(
        {finding.calls.empty() ? shrunk : finding.calls.back(), symptom, report_.findings.size() - 1});
  }

  Prober prober_;
  const ProbePlan& plan_;
  double max_seconds_;
  const CheckListener& listener_;
  CheckReport report_;
  std::vector<Trigger> triggers_;
  std::map<std::string, std::string> first_reasons_;
  double failing_seconds_ = 0;
  Stopwatch clock_;
};

}  // namespace

std::optional<std::string> CheckReport::doubt() const {
  // A kernel that takes any plain shape in one dtype, and nothing else, has about twice this.
  constexpr double least_share_of_pairs = 0.1;
  if (failed > 0 || passed == 0) return std::nullopt;
  if (compared == 0) return "it took no batch without dropout, so nothing is known of its invariance";
  const CoveredCount& pairs = coverage.pairs;
  if (ending != Ending::complete && 4 * passed < planned)
    return fmt::format(
        "it ran {} of the {} cases in the plan; raise --max-seconds, or narrow --dtypes and --passes", passed,
        planned);
  if (pairs.total == 0 && std::ssize(refused_fixed) > passed)
    return fmt::format("it took {} and refused {} of the cases", passed, refused_fixed.size());
  if (static_cast<double>(pairs.covered) < least_share_of_pairs * static_cast<double>(pairs.total))
    return fmt::format("its cases have only {} of the {} pairs of classes", pairs.covered, pairs.total);
  return std::nullopt;
}

bool CheckReport::refuses_something_basic() const {
  static const Declaration basic({basic_dtypes.begin(), basic_dtypes.end()}, basic_options);
  const std::vector<std::string> options = split(std::string(basic_options) + " mask", ' ');
  return std::ranges::any_of(refused_fixed,
                             [](const Probe& probe) { return basic.refusals(probe.item.problem).empty(); }) ||
         std::ranges::any_of(coverage.refused, [&](const RefusedValues& one) {
           return one.is_whole && std::ranges::count(options, one.axis) > 0;
         });
}

CheckReport check_backend(Contender& contender, const ProbePlan& plan, const TrialSettings& settings,
                          double max_seconds, const CheckListener& listener) {
  return Checker(contender, plan, settings, max_seconds, listener).run();
}

}  // namespace sdpa
