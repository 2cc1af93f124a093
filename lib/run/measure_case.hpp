// One case on all its backends, interleaved so that a change in the machine's speed falls on each alike.
#pragma once

#include <span>

#include "run/contenders/contender.hpp"
#include "sweep/sweep.hpp"

namespace sdpa {

struct Entry {
  Contender* contender;
  std::string save_path;  ///< Empty to save no tensors.
};

/// Returns a row for each entry. Backends that do not fit in memory together take turns, with a warning.
/// `on_progress` is given the share that is done, between repetitions.
std::vector<Row> measure_case(const Case& item, std::span<const Entry> entries, const TimingPlan& plan,
                              TrialSettings settings, const std::function<void(double)>& on_progress);

}  // namespace sdpa
