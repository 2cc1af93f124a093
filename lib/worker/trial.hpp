// One case on one backend: the checks before and after, and the timing loop between them.
#pragma once

#include "worker/checks/repeats.hpp"
#include "worker/memory_budget.hpp"
#include "worker/timing_loop.hpp"

namespace sdpa {

/// What the backend throws passes through every method.
class Trial {
 public:
  /// Draws the inputs, makes the first call and judges it.
  Trial(const Implementation& backend, Device& device, CallWatch& watch, const Case& item,
        TrialSettings settings);

  /// The verdict so far. Its `timing` has no samples, only what goes beside them.
  const Row& row() const { return row_; }
  /// False on an emulated device, and for a backend whose times would mean nothing.
  bool can_be_timed() const { return calls_.timer() != nullptr && !tainted(); }
  bool tainted() const { return examiner_.is_tainted(); }

  /// Returns the wall time that one sample costs, in milliseconds.
  double warm_up();
  /// One repetition, in milliseconds.
  std::vector<double> sample(std::int64_t iterations);
  /// Checks that the timed calls did the work: again on the same inputs, and on new ones at their addresses.
  void finish();

 private:
  void make_first_call(const Implementation& backend);
  /// On a GPU the limit is on its memory, which is measured once, at the end.
  void within_budget(const std::function<void()>& calls);

  TrialSettings settings_;
  Row row_;
  MemoryBudget budget_;
  KernelCalls calls_;
  Examiner examiner_;
  TimingLoop loop_{calls_, settings_, row_};
  std::optional<RepeatCheck> repeats_;
};

}  // namespace sdpa
