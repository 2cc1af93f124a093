#include "run/program/tryout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "run/contenders/interruption.hpp"
#include "support/errors.hpp"
#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

constexpr int usual_runs = 5;
/// Atomic sums make a GPU's runs differ by about this much, which hides no drift that matters.
constexpr double harmless_variation = 1e-5;

std::vector<double> logarithms_of(std::vector<double> seconds) {
  for (double& value : seconds) value = log_time(1e3 * value);
  return seconds;
}

std::optional<double> typical_seconds(const std::vector<double>& seconds) {
  if (seconds.empty() || std::ranges::min(seconds) <= 0) return std::nullopt;
  return 1e-3 * std::exp(mean_of(logarithms_of(seconds)));
}

struct Times {
  std::vector<double> program, attention;

  void add(const Journals& journals) {
    program.push_back(journals.count("seconds"));
    attention.push_back(journals.count("attention seconds"));
  }
};

/// Summed over the processes, each at its largest.
std::optional<double> cache_size(const Journals& journals, const char* form) {
  double bytes = 0;
  for (const ProcessJournal& process : journals.processes) {
    if (const auto& sizes = process.of_kind("cache"); !sizes.empty())
      bytes += sizes.back()[form].get<double>();
  }
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

bool changes_nothing(const Candidate& candidate) {
  return candidate.backends == "torch:auto" && !candidate.cache;
}

void withhold_figures(Drift& drift) { drift.kl = drift.top1_agreement = drift.relative_l2 = std::nullopt; }

class Rounds {
 public:
  explicit Rounds(const TryoutPlan& plan) : plan_(plan), times_(plan.candidates.size()) {
    for (const Candidate& candidate : plan.candidates) {
      tryout_.candidates.push_back({candidate});
      runs_left_.push_back(plan.runs.value_or(candidate.cache ? 1 : usual_runs));
      all_runs_ += runs_left_.back();
    }
    all_runs_ += 1 + std::ranges::max(runs_left_);
  }

  Tryout run() {
    reference_ = run_unchanged(true);
    inspect_reference();
    for (std::size_t round = 0; std::ranges::max(runs_left_) > 0; ++round) {
      for (std::size_t turn = 0; turn <= times_.size(); ++turn) {
        // Every other round goes backwards, so that a machine that slows down favours no side.
        const std::size_t side = round % 2 == 0 ? turn : times_.size() - turn;
        side == times_.size() ? time_unchanged() : time_candidate(side);
      }
    }
    conclude();
    return std::move(tryout_);
  }

 private:
  std::unique_ptr<ObservedRun> run_once(const Json& request, const std::string& label) {
    plan_.on_run(runs_done_, std::max(all_runs_, runs_done_ + 1), label);
    ++runs_done_;
    auto run = std::make_unique<ObservedRun>(plan_.command, request, ProgramOutput::kept);
    if (run->ending().was_interrupted) throw Interrupted();
    run->check_request();
    return run;
  }

  /// Watching its attention takes time, which would flatter the candidates, so such a run is not timed.
  std::unique_ptr<ObservedRun> run_unchanged(bool is_watched) {
    auto run = run_once(is_watched ? request_to_route({.backends = "torch:auto"}, true) : request_to_time(),
                        "unchanged");
    if (run->ending().code == 0) return run;
    throw UnusableProgram(fmt::format("the unchanged program failed with code {}{}", run->ending().code,
                                      run->last_error_lines()));
  }

  void inspect_reference() {
    const Journals& journals = reference_->journals();
    tryout_.notes = journals.texts_of("note");
    if (journals.total_of("routed") + journals.total_of("left") == 0) {
      tryout_.notes.insert(tryout_.notes.begin(), no_attention_seen);
      throw UnusableProgram(join(tryout_.notes, "; "));
    }
    is_timed_ = journals.attention_share().has_value();
    if (!is_timed_) {
      tryout_.notes.emplace_back(
          "no attention ran inside a call of a torch.nn.Module, so there is no time and no drift to give");
    } else if (journals.count("outside modules") > 0) {
      tryout_.notes.emplace_back("some attention ran outside any torch.nn.Module, and is not in the figures");
    }
  }

  void time_unchanged() {
    const auto run = run_unchanged(false);
    unchanged_.add(run->journals());
    const Drift drift = drift_between(reference_->journals(), run->journals());
    inputs_vary_ |= drift.calls_compared < drift.calls;
    outputs_vary_ |= !(drift.relative_l2.value_or(0) <= harmless_variation);
    work_varies_ |= !drift.has_same_shapes;
  }

  void time_candidate(std::size_t index) {
    if (runs_left_[index] == 0) return;
    --runs_left_[index];
    CandidateOutcome& outcome = tryout_.candidates[index];
    const Candidate& candidate = outcome.candidate;
    const auto run =
        run_once(changes_nothing(candidate) ? request_to_time() : request_to_route(candidate, true),
                 candidate.label());
    if (run->ending().code != 0) {
      outcome = {.candidate = candidate, .has_failed = true};
      outcome.notes = {
          fmt::format("the program failed with code {}{}", run->ending().code, run->last_error_lines())};
      times_[index] = {};
    } else {
      if (times_[index].program.empty()) inspect_candidate(*run, outcome);
      times_[index].add(run->journals());
      // That would be the time of a kernel on plain values.
      if (run->journals().count("rounded") > 0) times_[index].attention.clear();
    }
    if (outcome.calls_routed == 0 || !is_timed_) runs_left_[index] = 0;
  }

  void inspect_candidate(const ObservedRun& run, CandidateOutcome& outcome) {
    const Journals& journals = run.journals();
    const ObservedRun& watched = changes_nothing(outcome.candidate) ? *reference_ : run;
    outcome.calls_routed = watched.journals().total_of("routed");
    outcome.calls_left = watched.journals().total_of("left");
    for (const std::string& reason : watched.reasons_for_calls_left())
      outcome.notes.push_back("left to PyTorch, " + reason);
    if (const auto takers = journals.counts_of("routed");
        outcome.candidate.cache && takers.size() == 1 && outcome.candidate.backends == "auto") {
      outcome.candidate.backends = takers.begin()->first;
    }
    outcome.cache_bytes = cache_size(journals, "stored");
    tryout_.cache_bytes = std::max(tryout_.cache_bytes, cache_size(journals, "plain"));
    if (!is_timed_ || (outcome.calls_routed == 0 && journals.count("rounded") == 0)) return;

    Drift& drift = outcome.drift = drift_between(reference_->journals(), journals);
    if (journals.count("own dropout") > 0) {
      outcome.notes.emplace_back("its dropout draws other random numbers, so no drift is given");
      withhold_figures(drift);
    } else if (!std::isfinite(drift.relative_l2.value_or(0))) {
      outcome.notes.emplace_back("its output is not finite");
    } else if (drift.calls_compared < drift.calls && drift.calls_compared > 0) {
      outcome.notes.push_back(
          fmt::format("the model's inputs differ after {} of its {} calls; the drift is of those",
                      drift.calls_compared, drift.calls));
    }
  }

  void conclude() {
    if (outputs_vary_ || inputs_vary_) {
      tryout_.notes.push_back(fmt::format(
          "the unchanged program gives other output from run to run, so {}{}. Seed it, and turn sampling off",
          outputs_vary_ ? "no drift is given" : "the drift is only of the calls before its inputs differ",
          work_varies_ ? ", and there is no speed-up" : ""));
    }
    if (!is_timed_) return;
    tryout_.seconds = typical_seconds(unchanged_.program);
    // The first run may have had to read the model from the disk.
    if (reference_->journals().count("seconds") > 1.5 * tryout_.seconds.value_or(0) + 0.1)
      reference_ = run_unchanged(true);
    if (const auto share = reference_->journals().attention_share(); share && tryout_.seconds)
      tryout_.attention_seconds = *share * *tryout_.seconds;
    for (std::size_t i = 0; i < times_.size(); ++i) {
      CandidateOutcome& outcome = tryout_.candidates[i];
      if (outputs_vary_) withhold_figures(outcome.drift);
      if (outcome.calls_routed == 0 || work_varies_) continue;
      if (!outcome.drift.has_same_shapes) {
        outcome.notes.emplace_back(
            "the program then did other work, as when a text ends sooner, so no time is given");
        continue;
      }
      outcome.attention_seconds = typical_seconds(times_[i].attention);
      if (outcome.candidate.cache) continue;
      outcome.seconds = typical_seconds(times_[i].program);
      outcome.speedup = speedup_of(unchanged_.program, times_[i].program);
    }
  }

  const TryoutPlan& plan_;
  Tryout tryout_;
  std::unique_ptr<ObservedRun> reference_;
  Times unchanged_;
  std::vector<Times> times_;
  std::vector<int> runs_left_;
  int runs_done_ = 0, all_runs_ = 0;
  bool is_timed_ = false, inputs_vary_ = false, outputs_vary_ = false, work_varies_ = false;
};

}  // namespace

Speedup speedup_of(const std::vector<double>& unchanged, const std::vector<double>& candidate) {
  const std::vector<double> before = logarithms_of(unchanged), after = logarithms_of(candidate);
  std::vector<double> gains(after.size());
  std::ranges::transform(before, after, gains.begin(), std::minus());
  const double gain = mean_of(gains);
  if (gains.size() < 2) return {std::exp(gain)};
  // A few pairs often agree by luck, so they are never trusted beyond the spread of the runs themselves.
  const double variance = std::max(variance_of(gains), variance_of(before) + variance_of(after));
  const auto rounds = static_cast<double>(gains.size());
  const double reach = Estimate{gain, variance / rounds, rounds - 1}.reach(0.025);
  return {std::exp(gain), std::array{std::exp(gain - reach), std::exp(gain + reach)}};
}

Tryout try_out(const TryoutPlan& plan) { return Rounds(plan).run(); }

}  // namespace sdpa
