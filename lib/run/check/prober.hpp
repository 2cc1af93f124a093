// Runs probes on one backend, untimed.
#pragma once

#include "run/contenders/contender.hpp"
#include "support/files.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

class Prober {
 public:
  Prober(Contender& contender, TrialSettings settings)
      : contender_(contender), settings_(std::move(settings)) {}

  Row run(const Probe& probe);
  /// In a new process, as their reproducer would. Returns the row of the last.
  Row run_afresh(const std::vector<Probe>& calls);
  /// What the backend has passed since `run_afresh` last gave it a new process, oldest first.
  const std::vector<Probe>& history() const { return history_; }

 private:
  Contender& contender_;
  TrialSettings settings_;
  ScratchFolder scratch_;
  std::vector<Probe> history_;
};

}  // namespace sdpa
