// Runs probes on one backend, untimed.
#pragma once

#include "run/contenders/contender.hpp"
#include "run/mask_function.hpp"
#include "support/files.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

class Prober {
 public:
  /// With `checks_invariance`, a batch is also `wrong` if one of its sequences has other bits alone.
  Prober(Contender& contender, TrialSettings settings, bool checks_invariance = false,
         MaskFunction* mask_function = nullptr)
      : contender_(contender),
        settings_(std::move(settings)),
        checks_invariance_(checks_invariance),
        mask_function_(mask_function) {}

  Row run(const Probe& probe);
  /// In a new process, as their reproducer would. Returns the row of the last.
  Row run_afresh(const std::vector<Probe>& calls);
  /// What the backend has passed since `run_afresh` last gave it a new process, oldest first.
  const std::vector<Probe>& history() const { return history_; }
  /// Whether the last probe had a sequence that was compared with its own call.
  bool has_compared() const { return has_compared_; }

 private:
  void compare_with_sequences_alone(const Case& item, const std::filesystem::path& saved, Row& row);

  Contender& contender_;
  TrialSettings settings_;
  bool checks_invariance_;
  MaskFunction* mask_function_;
  bool has_compared_ = false;
  ScratchFolder scratch_;
  std::vector<Probe> history_;
};

}  // namespace sdpa
