// Measures one case on two backends in turns, round after round, until the judge has a verdict.
#pragma once

#include "results/compare/judge_pairs.hpp"
#include "run/contenders/contender.hpp"
#include "sweep/sweep.hpp"

namespace sdpa {

struct DuelPlan {
  /// A round has a turn of each side for each repetition, and a tenth of the samples that `run` would take.
  TimingPlan timing;
  TrialSettings trial;
  /// Of measuring, which leaves out starting and checking. No round starts after it but the first few.
  double most_seconds = 10;
  Allowance allowance;
};

struct DuelOutcome {
  ComparedRow compared;
  std::array<Row, 2> rows;                ///< Of the base and the new side, with a repetition for each turn.
  std::vector<std::string> new_warnings;  ///< Those that the base side lacks.
};

/// `on_round` is told the number of rounds done.
DuelOutcome duel(const Case& item, Contender& base, Contender& next, const DuelPlan& plan, PairJudge judge,
                 const std::function<void(std::size_t)>& on_round);

}  // namespace sdpa
