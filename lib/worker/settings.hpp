// How a row is measured.
#pragma once

#include <string>

#include "core/device.hpp"
#include "reference/judge.hpp"

namespace sdpa {

struct TrialSettings {
  std::uint64_t seed = 0;
  CheckDepth check = CheckDepth::sample;
  TimerOptions timer;
  /// The warm-up goes on until both are reached.
  std::int64_t warmup = 0;
  double warmup_ms = 0;
  bool times_control = true;              ///< After each repetition on the CPU; see control.hpp.
  std::int64_t memory_limit = INT64_MAX;  ///< For the tensors and the workspace together.
  std::string save_path;                  ///< Where the tensors go after the first call, if anywhere.
  std::optional<double> tolerance;        ///< In place of the backend's own.
  double repeat_ms = 0;                   ///< For untimed calls that look for a result that changes.
  std::string reference_folder;           ///< Where one case's workers share the reference, if anywhere.
};

}  // namespace sdpa
