#include "sweep/duel.hpp"

#include <algorithm>
#include <array>

#include "core/stopwatch.hpp"
#include "results/statistics.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t rounds_in_a_run = 10;

struct Side {
  Contender* contender;
  /// Of the first round, whose check is the thorough one, or of the round that failed.
  Row row;
  std::vector<double> round_medians;
};

/// Returns whether the second found no room beside the first.
bool load_both(const Case& item, Contender& first, Contender& second, const TrialSettings& settings) {
  first.load(item, settings);
  TrialSettings beside = settings;
  beside.memory_limit -= first.bytes();
  second.load(item, beside);
  return second.row().status == Status::out_of_memory && first.bytes() > 0;
}

void take_turns(Contender& first, Contender& second, const DuelPlan& plan) {
  const double first_cost_ms = first.warm_up();
  const double cost_ms = std::max(first_cost_ms, second.warm_up());
  const std::int64_t iterations = std::max<std::int64_t>(1, plan.timing.iterations_for(cost_ms) / rounds_in_a_run);
  const Stopwatch watch;
  // In the order ABBA, a steady drift falls on both alike.
  for (std::int64_t turn = 0; turn < plan.timing.repetitions && first.timed() && second.timed(); turn += 2) {
    for (Contender* const contender : {&first, &second, &second, &first}) contender->sample(iterations);
    if (watch.milliseconds() > 1e3 * plan.most_seconds / PairJudge::least_rounds) break;
  }
}

}  // namespace

ComparedRow duel(const Case& item, Contender& base, Contender& next, const DuelPlan& plan, PairJudge judge,
                 const std::function<void(std::size_t)>& on_round) {
  std::array<Side, 2> sides{{{&base}, {&next}}};
  TrialSettings settings = plan.trial;
  Finding finding;
  const Stopwatch watch;
  for (bool last = false; !last; settings.check = CheckDepth::spot) {
    const std::size_t leader = judge.rounds() % 2;
    Contender& first = *sides[leader].contender;
    Contender& second = *sides[1 - leader].contender;
    const bool crowded = load_both(item, first, second, settings);
    if (first.row().status == Status::ok && second.row().status == Status::ok) take_turns(first, second, plan);

    std::array<Row, 2> rows;
    rows[leader] = first.finish();
    first.restart();
    if (crowded) second.load(item, settings);
    rows[1 - leader] = second.finish();
    second.restart();

    for (const std::size_t i : {0, 1}) {
      if (judge.rounds() == 0 || rows[i].status != Status::ok) sides[i].row = rows[i];
      if (rows[i].timing) sides[i].round_medians.push_back(rows[i].timing->median_ms);
    }
    if (std::ranges::any_of(rows, [](const Row& row) { return row.status != Status::ok || !row.timing; })) {
      finding = {.note = crowded ? "the two sides do not fit in memory together; use `run` and `compare`" : "not timed"};
      break;
    }
    judge.add_round(rows[0].timing->samples_ms, rows[1].timing->samples_ms);
    on_round(judge.rounds());
    last = judge.rounds() >= PairJudge::least_rounds && watch.milliseconds() > 1e3 * plan.most_seconds;
    finding = judge.judge(last);
    last = last || finding.verdict != Verdict::inconclusive;
  }

  for (Side& side : sides) {
    if (side.row.timing) side.row.timing->median_ms = median_of(side.round_medians);
  }
  return compare_rows(sides[0].row, sides[1].row, std::move(finding));
}

}  // namespace sdpa
