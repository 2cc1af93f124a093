// The gates' statistics, on simulated machines whose truth is known.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "results/compare/compare_runs.hpp"
#include "results/compare/judge_pairs.hpp"
#include "results/made_up.hpp"

using namespace sdpa;
using namespace sdpa::testing;

namespace {

/// Noise at every level, as standard deviations of the logarithm of a time.
struct Machine {
  double between_runs = 0;  ///< The control workload feels this one.
  double between_processes = 0.007;
  double between_repetitions = 0.01;
  double disturbed_repetitions = 0;  ///< The share that take half as long again.
  double erratic_row_factor = 1;     ///< Every eighth row's repetitions differ by this many times as much.
  std::size_t calls = 1;             ///< In a repetition.
  double interrupted_calls = 0;      ///< The share that wait for other work, and take ten times as long.
  std::mt19937 random{7};

  double noise(double deviation) { return std::exp(deviation * std::normal_distribution<double>()(random)); }

  Samples process(double milliseconds, std::size_t repetitions, double factor = 1) {
    const double level = milliseconds * noise(between_processes);
    Samples samples(repetitions);
    for (auto& repetition : samples) {
      const bool disturbed = std::bernoulli_distribution(disturbed_repetitions)(random);
      repetition = {level * noise(factor * between_repetitions) * (disturbed ? 1.5 : 1)};
      repetition.resize(calls, repetition[0]);
      for (double& call : repetition) {
        if (interrupted_calls > 0 && std::bernoulli_distribution(interrupted_calls)(random)) call *= 10;
      }
    }
    return samples;
  }

  /// Only the first row has `first_ms`.
  NamedResults run(std::size_t count, double first_ms, double others_ms = 1, std::size_t repetitions = 5) {
    static const Row pattern = timed_row("flash", {{1}});
    const double speed = noise(between_runs);
    std::vector<Row> rows(count, pattern);
    for (std::size_t i = 0; i < count; ++i) {
      rows[i].id = std::to_string(i);
      rows[i].timing->samples_ms =
          process(speed * (i == 0 ? first_ms : others_ms), repetitions, i % 8 == 7 ? erratic_row_factor : 1);
      rows[i].timing->control_ms = {speed * noise(0.02), speed * noise(0.02), speed * noise(0.02),
                                    speed * noise(0.02)};
    }
    return {"run", results_of(std::move(rows))};
  }

  /// Of 200 comparisons.
  int failures(std::size_t rows, double first_ms, double others_ms = 1) {
    int count = 0;
    for (int trial = 0; trial < 200; ++trial) {
      const NamedResults base = run(rows, 1);
      count += compare_runs(base, run(rows, first_ms, others_ms), {}).outcome() == Outcome::fail ? 1 : 0;
    }
    return count;
  }

  /// Of 400 duels, each stopped at its first verdict.
  int duels_judged(Verdict wanted, double ratio, std::size_t cases, double threshold = 0.02) {
    constexpr std::size_t most_rounds = 40;
    int count = 0;
    for (int trial = 0; trial < 400; ++trial) {
      PairJudge judge(threshold, cases);
      Verdict verdict = Verdict::inconclusive;
      while (verdict == Verdict::inconclusive && judge.rounds() < most_rounds) {
        const double speed = noise(between_runs);
        const Samples base = process(speed, 6);
        judge.add_round(base, process(speed * ratio, 6));
        verdict = judge.judge(judge.rounds() == most_rounds).verdict;
      }
      count += verdict == wanted ? 1 : 0;
    }
    return count;
  }
};

Finding only_finding(const NamedResults& base, const NamedResults& next) {
  return compare_runs(base, next, {}).rows.at(0).finding;
}

void check_agreement(const Finding& finding, double threshold) {
  if (!finding.ci95) {
    CHECK(finding.verdict == Verdict::inconclusive);
    return;
  }
  const auto [low, high] = *finding.ci95;
  Verdict shown = high <= 1 + threshold ? Verdict::same : Verdict::inconclusive;
  if (low > 1 + threshold) shown = Verdict::slower;
  if (high < 1 / (1 + threshold)) shown = Verdict::faster;
  CHECK((finding.verdict == shown && low <= *finding.ratio && *finding.ratio <= high));
}

/// The first `slow` of every `period` calls take `factor` times as long.
Samples slowed(Samples samples, std::size_t slow, std::size_t period, double factor) {
  std::size_t count = 0;
  for (auto& repetition : samples) {
    for (double& call : repetition) call *= count++ % period < slow ? factor : 1;
  }
  return samples;
}

}  // namespace

TEST_CASE("compare's false alarms do not grow with the sweep, or with drift between runs") {
  CHECK(Machine{}.failures(1, 1) == 0);
  CHECK(Machine{}.failures(100, 1) <= 2);
  CHECK(Machine{.between_runs = 0.15}.failures(20, 1) <= 4);
  CHECK(Machine{.between_repetitions = 0.1, .disturbed_repetitions = 0.1}.failures(20, 1) <= 10);
  // Rows borrow each other's noise, which must not make a noisy row among quiet ones look steady.
  for (const double factor : {3, 6, 15})
    CHECK(Machine{.between_repetitions = 0.02, .erratic_row_factor = factor}.failures(60, 1) <= 10);
}

TEST_CASE("compare catches one slow row among many") {
  CHECK(Machine{}.failures(20, 1.2) >= 190);
  CHECK(Machine{.between_runs = 0.03, .disturbed_repetitions = 0.03}.failures(4, 1.2, 1.2) >= 190);
  CHECK(Machine{}.failures(4, 1.03) <= 4);
  CHECK(Machine{.between_repetitions = 0.02}.failures(60, 1.2) >= 190);
}

TEST_CASE("compare sees through a machine that changes speed in the middle of a row") {
  const auto run = [](double milliseconds, const std::vector<double>& speeds, double felt = 1) {
    Samples samples;
    for (const double speed : speeds) samples.push_back({milliseconds * std::pow(speed, felt)});
    Row row = timed_row("flash", samples);
    row.timing->control_ms = speeds;
    return NamedResults{"run", results_of({row})};
  };
  const std::vector<double> steady{1, 1, 1, 1, 1}, changing{1, 1, 1.01, 1.4, 1.4};
  CHECK(only_finding(run(1, steady), run(1.25, changing)).verdict == Verdict::slower);
  CHECK(only_finding(run(1, steady), run(1, changing)).verdict == Verdict::inconclusive);
  // A kernel that does not feel a faster machine has not become slower.
  CHECK(only_finding(run(1, {1.4, 1.4, 1.4, 1.4, 1.4}, 0), run(1, steady)).verdict == Verdict::inconclusive);
}

TEST_CASE("compare's interval covers the true ratio") {
  Machine machine{.between_runs = 0.05, .between_repetitions = 0.03};
  int covered = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const NamedResults base = machine.run(1, 1);
    const auto [low, high] = *only_finding(base, machine.run(1, 1.1)).ci95;
    covered += low <= 1.1 && 1.1 <= high ? 1 : 0;
  }
  CHECK(covered >= 950);
}

TEST_CASE("too little evidence is inconclusive, and says what would settle it") {
  Machine steady{.between_processes = 0, .between_repetitions = 0.002};
  const NamedResults base = steady.run(1, 1);
  CHECK(only_finding(base, steady.run(1, 1)).verdict == Verdict::same);
  for (const std::size_t repetitions : {1, 2, 3}) {
    const Finding finding = only_finding(steady.run(1, 1, 1, repetitions), steady.run(1, 1, 1, repetitions));
    CHECK(finding.verdict == Verdict::inconclusive);
    CHECK(has(finding.note, "--repetitions"));
  }
  CHECK(only_finding(steady.run(1, 1, 1, 2), steady.run(1, 2, 1, 2)).verdict == Verdict::slower);

  NamedResults on_slow_machine = steady.run(1, 1.3);
  on_slow_machine.results.rows[0].timing->control_ms = {1.3};
  const Finding finding = only_finding(steady.run(1, 1), on_slow_machine);
  CHECK(finding.verdict == Verdict::inconclusive);
  CHECK(has(finding.note, "control workload"));
}

TEST_CASE("ab keeps its error rates although it stops at the first verdict") {
  // Right at the threshold, either verdict is an error.
  CHECK(Machine{}.duels_judged(Verdict::slower, 1.02, 1) <= 20);
  CHECK(Machine{}.duels_judged(Verdict::same, 1.02, 1) <= 20);
  // With no threshold to help, the rows of a sweep share the 5%.
  CHECK(Machine{}.duels_judged(Verdict::slower, 1, 10, 0) <= 3);
  // Processes that differ by as much as the threshold, on a machine that swings by far more.
  CHECK(Machine{.between_runs = 0.3, .between_processes = 0.02}.duels_judged(Verdict::slower, 1, 4) <= 2);
}

TEST_CASE("ab resolves a few percent on a disturbed machine") {
  const Machine disturbed{.between_runs = 0.3, .disturbed_repetitions = 0.1};
  CHECK(Machine(disturbed).duels_judged(Verdict::slower, 1.05, 4) >= 380);
  CHECK(Machine(disturbed).duels_judged(Verdict::faster, 1 / 1.05, 4) >= 380);
  CHECK(Machine(disturbed).duels_judged(Verdict::same, 1, 4) >= 380);
}

TEST_CASE("a doubling is slower after the fewest rounds, however noisy they are") {
  PairJudge judge(0.03, 50);
  for (const double ratio : {1.6, 3.1, 1.7, 2.1}) judge.add_round({{1.0}}, {{ratio}});
  CHECK(judge.judge(false).verdict == Verdict::slower);
}

TEST_CASE("one pair of processes does not fail a gate, and the next can") {
  PairJudge judge(0.03, 1);
  const auto add_rounds = [&] {
    for (int round = 0; round < 4; ++round) judge.add_round({{1.0}}, {{1.08 + 0.001 * round}}, round > 0);
  };
  add_rounds();
  CHECK(judge.judge(false).verdict == Verdict::inconclusive);
  CHECK(judge.wants_new_processes());
  add_rounds();
  CHECK(judge.judge(false).verdict == Verdict::slower);
}

TEST_CASE("every verdict can be read off its interval") {
  Machine machine;
  for (std::size_t trial = 0; trial < 600; ++trial) {
    machine.between_runs = trial % 2 == 0 ? 0 : 0.2;
    machine.between_repetitions = std::array{0.002, 0.03, 0.5}[trial % 3];
    machine.calls = 10;
    machine.interrupted_calls = 0;
    const std::size_t repetitions = 1 + trial % 7;
    const double ratio = machine.noise(trial % 5 == 0 ? 1 : 0.1);
    const NamedResults base = machine.run(3, 1, 1, repetitions);
    machine.interrupted_calls = trial % 11 < 3 ? 0.1 * static_cast<double>(trial % 4) : 0;
    NamedResults next = machine.run(3, ratio, 1, repetitions);
    auto& control = next.results.rows[1].timing->control_ms;
    control.resize(repetitions, control[0]);
    for (double& time : control) time *= machine.noise(1);
    for (const ComparedRow& row : compare_runs(base, next, {}).rows) check_agreement(row.finding, 0.05);

    PairJudge judge(0.05, 20);
    for (std::size_t round = 0; round < 3 + repetitions; ++round) {
      const Samples turns = machine.process(1, 4);
      judge.add_round(turns, machine.process(ratio, 4));
    }
    check_agreement(judge.judge(true), 0.05);
    if (const Finding early = judge.judge(false); early.verdict != Verdict::inconclusive)
      check_agreement(early, 0.05);
  }
}

TEST_CASE("a slowdown in a minority of the calls is slower") {
  struct Slowdown {
    std::size_t slow, period;
    double factor;
  };
  for (const auto [slow, period, factor] : {Slowdown{2, 5, 10}, {2, 5, 3}, {1, 10, 10}, {1, 50, 100}}) {
    Machine machine{.calls = 100};
    const auto run = [](Samples samples) {
      return NamedResults{"run", results_of({timed_row("flash", std::move(samples))})};
    };
    const NamedResults base = run(machine.process(1, 5));
    const Finding finding = only_finding(base, run(slowed(machine.process(1, 5), slow, period, factor)));
    CHECK(finding.verdict == Verdict::slower);
    CHECK(has(finding.note, "means"));

    machine.calls = 1;
    PairJudge judge(0.05, 4);
    while (judge.rounds() < 40 && judge.judge(false).verdict == Verdict::inconclusive) {
      const Samples turns = machine.process(1, 50);
      judge.add_round(turns, slowed(machine.process(1, 50), slow, period, factor));
    }
    CHECK(judge.judge(false).verdict == Verdict::slower);
  }
}

TEST_CASE("calls that other work interrupts raise no false alarm") {
  const Machine busy{.calls = 20, .interrupted_calls = 0.05};
  CHECK(Machine(busy).failures(4, 1) == 0);
  Machine overloaded{.calls = 20};
  for (int trial = 0; trial < 50; ++trial) {
    overloaded.interrupted_calls = 0.1;
    const NamedResults base = overloaded.run(1, 1);
    overloaded.interrupted_calls = 0.25;
    CHECK(only_finding(base, overloaded.run(1, 1)).verdict != Verdict::slower);
  }
  CHECK(Machine(busy).failures(4, 1.2, 1.2) >= 190);
  CHECK(Machine(busy).duels_judged(Verdict::slower, 1, 1) <= 2);
  CHECK(Machine(busy).duels_judged(Verdict::same, 1, 1) >= 380);
  CHECK(Machine(busy).duels_judged(Verdict::slower, 1.08, 1) >= 380);
}

TEST_CASE("a loss in dK shows although other keys were checked") {
  Row base = timed_row("flash", {{1}});
  base.gradient_deviation = {base.deviation, base.deviation, base.deviation};
  Row next = base;
  Deviation& dk = *next.gradient_deviation->dk;
  dk.rows_checked /= 2;
  *dk.rmse *= 10;
  CHECK(compare_rows(base, next, {}, {}).finding.verdict == Verdict::inconclusive);
  *dk.error_ratio *= 10;
  CHECK(compare_rows(base, next, {}, {}).finding.verdict == Verdict::less_accurate);
}
