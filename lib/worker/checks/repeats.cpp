#include "worker/checks/repeats.hpp"

#include "support/stopwatch.hpp"

namespace sdpa {
namespace {

/// One bad call in ten is then missed once in a thousand rows.
constexpr int most_looks = 66;

}  // namespace

void RepeatCheck::look() {
  if (!examiner_.is_ok()) return;
  ++looks_;
  const bool same = calls_.fetch_outputs() == examiner_.judged_outputs();
  examiner_.row().deterministic = examiner_.row().deterministic.value_or(true) && same;
  if (same) return;
  examiner_.check_damage();
  if (examiner_.is_tainted()) return;
  Judgement judgement = examiner_.reference().judge();
  if (judgement.faults.empty() && first_)
    examiner_.reference().judge_suspects(*first_, {calls_.problem(), calls_.host(), calls_.threads()},
                                         judgement);
  examiner_.condemn(judgement, "on a later call with the same inputs: ");
}

void RepeatCheck::look_further(double budget_ms, double call_ms) {
  const Stopwatch repeating;
  while (examiner_.is_ok() && looks_ < most_looks &&
         (looks_ == 0 || repeating.milliseconds() + call_ms < budget_ms)) {
    if (!calls_.replay()) calls_.run();
    look();
  }
}

}  // namespace sdpa
