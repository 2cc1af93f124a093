// Looks at later calls on the same inputs, where a race may spoil a few rows now and then.
#pragma once

#include "worker/checks/examiner.hpp"

namespace sdpa {

class RepeatCheck {
 public:
  /// `first` is the sketch of the first call, which has passed, if the sample leaves rows out. It is the
  /// screen for the later ones.
  RepeatCheck(KernelCalls& calls, Examiner& examiner, std::optional<reference::Sketch> first)
      : calls_(calls), examiner_(examiner), first_(std::move(first)) {}

  /// At the call that has just returned.
  void look();
  /// Makes more calls, for at most that long, until enough have been looked at.
  void look_further(double budget_ms, double call_ms);

 private:
  KernelCalls& calls_;
  Examiner& examiner_;
  std::optional<reference::Sketch> first_;
  int looks_ = 0;
};

}  // namespace sdpa
