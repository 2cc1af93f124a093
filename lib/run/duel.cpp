#include "run/duel.hpp"

#include <algorithm>

#include "support/stopwatch.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t rounds_in_a_run = 10;
constexpr std::int64_t most_turns_for_a_repetition = 4;
/// Processes that start faster than this are replaced after every round.
constexpr double cheap_start_ms = 200;

struct Side {
  Contender& contender;
  Row row;  ///< Of the first process, or of the one that failed.
  Samples round;
  Samples turns;                      ///< Of all rounds.
  std::vector<std::string> warnings;  ///< Of the first process. None is of noise, which the turns cancel.

  bool is_sound() const { return contender.timed() && contender.row().status == Status::ok; }

  /// What another process would cost, compiling included.
  double start_ms() const { return contender.start_ms() + contender.row().timing->first_call_ms.value_or(0); }

  void finish(bool is_first) {
    Row last = contender.finish();
    if (is_first) warnings = contender.worker_warnings();
    if (is_first || last.status != Status::ok) row = std::move(last);
  }
};

class Duel {
 public:
  Duel(const Case& item, Contender& base, Contender& next, const DuelPlan& plan, PairJudge judge,
       const std::function<void(std::size_t)>& on_round)
      : item_(item), sides_{{{base}, {next}}}, plan_(plan), judge_(std::move(judge)), on_round_(on_round) {}

  DuelOutcome play() {
    for (bool is_first = true; !is_over_; is_first = false) {
      if (!is_first) {
        for (Side& side : sides_) side.contender.restart_ahead();
      }
      play_with_one_pair(is_first);
    }
    std::vector<std::string> new_warnings = sides_[1].warnings;
    for (const std::string& old : sides_[0].warnings) std::erase(new_warnings, old);
    for (Side& side : sides_) {
      if (side.row.status == Status::ok && !side.turns.empty()) add_timing(side.row, std::move(side.turns));
    }
    return {compare_rows(sides_[0].row, sides_[1].row, std::move(finding_), plan_.allowance),
            {sides_[0].row, sides_[1].row},
            std::move(new_warnings)};
  }

 private:
  bool both_are_sound() const { return sides_[0].is_sound() && sides_[1].is_sound(); }

  void play_with_one_pair(bool is_first) {
    // Checking costs more than timing, and the same inputs need it only once.
    TrialSettings settings = plan_.trial;
    settings.times_control = false;
    if (!is_first) settings.check = CheckDepth::finite_only;
    if (!is_first) settings.warmup_ms /= 4;  // The clocks have settled by now.
    Side& first = sides_[pairs_ % 2];
    Side& second = sides_[++pairs_ % 2];
    first.contender.load(item_, settings);
    TrialSettings beside = settings;
    beside.memory_limit -= first.contender.bytes();
    second.contender.load(item_, beside);

    const bool crowded =
        second.contender.row().status == Status::out_of_memory && first.contender.bytes() > 0;
    if (both_are_sound()) play_rounds(first, second);
    if (!both_are_sound()) {
      finding_ = {.note = crowded ? "the two sides do not fit in memory together; use `run` and `compare`"
                                  : "not timed"};
      is_over_ = true;
    }
    first.finish(is_first);
    if (crowded) {
      first.contender.restart();
      second.contender.load(item_, settings);
    }
    second.finish(is_first);
    is_over_ |= first.row.status != Status::ok || second.row.status != Status::ok;
  }

  /// Processes that are slow to start stay until they have measured for as long as that took.
  void play_rounds(Side& first, Side& second) {
    const double start_ms = std::max(first.start_ms(), second.start_ms());
    const Stopwatch measuring;
    const double first_cost_ms = first.contender.warm_up();
    const double cost_ms = std::max(first_cost_ms, second.contender.warm_up());
    const std::int64_t iterations =
        std::max<std::int64_t>(1, plan_.timing.iterations_for(cost_ms) / rounds_in_a_run);
    for (bool again = false; !is_over_ && take_turns(first, second, iterations); again = true) {
      judge_.add_round(sides_[0].round, sides_[1].round, again);
      for (Side& side : sides_) std::ranges::move(side.round, std::back_inserter(side.turns));
      on_round_(judge_.rounds());
      const bool last = judge_.rounds() >= PairJudge::least_rounds &&
                        measured_ms_ + measuring.milliseconds() > 1e3 * plan_.most_seconds;
      finding_ = judge_.judge(last);
      is_over_ = last || finding_.verdict != Verdict::inconclusive;
      if (start_ms < std::max(cheap_start_ms, measuring.milliseconds()) || judge_.wants_new_processes())
        break;
    }
    measured_ms_ += measuring.milliseconds();
  }

  /// False if a side has failed.
  bool take_turns(Side& first, Side& second, std::int64_t iterations) {
    for (Side& side : sides_) side.round.clear();
    const Stopwatch watch;
    // In the order ABBA, a steady drift falls on both alike. The shorter the turns, the more of it is steady.
    const std::int64_t pieces = std::min(iterations, most_turns_for_a_repetition);
    for (std::int64_t turn = 0; turn < pieces * plan_.timing.repetitions && both_are_sound(); turn += 2) {
      for (Side* const side : {&first, &second, &second, &first})
        side->round.push_back(side->contender.sample(iterations / pieces));
      if (watch.milliseconds() > 1e3 * plan_.most_seconds / PairJudge::least_rounds) break;
    }
    return both_are_sound();
  }

  const Case& item_;
  std::array<Side, 2> sides_;
  const DuelPlan& plan_;
  PairJudge judge_;
  const std::function<void(std::size_t)>& on_round_;
  Finding finding_;
  std::size_t pairs_ = 0;
  double measured_ms_ = 0;
  bool is_over_ = false;
};

}  // namespace

DuelOutcome duel(const Case& item, Contender& base, Contender& next, const DuelPlan& plan, PairJudge judge,
                 const std::function<void(std::size_t)>& on_round) {
  return Duel(item, base, next, plan, std::move(judge), on_round).play();
}

}  // namespace sdpa
