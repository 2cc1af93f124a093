// A sweep: its cases, and the settings that a file or a flag may give.
#pragma once

#include <string>
#include <vector>

#include "core/case.hpp"
#include "core/device.hpp"
#include "core/field_value.hpp"

namespace sdpa {

constexpr std::int64_t most_samples_in_a_row = 10'000'000;
inline const std::vector<std::string> default_backends{"flash", "efficient", "math"};

struct TimingPlan {
  std::int64_t warmup = 3;
  double warmup_ms = 100;
  std::optional<std::int64_t> iterations;  ///< In each repetition. Without it, budget_ms sets the count.
  double budget_ms = 1000;                 ///< For all the samples of a row.
  std::int64_t repetitions = 5;
  std::optional<CacheMode> cache;  ///< By default, cold on CUDA and warm on the CPU.
  bool cuda_graph = false;
  TimerKind timer = TimerKind::events;
  bool has_own_budget = false;

  /// `sample_cost_ms` is the wall time that one sample takes.
  std::int64_t iterations_for(double sample_cost_ms) const;
};

struct Sweep {
  std::string title;
  std::string description;
  std::string program;                    ///< The script whose calls the cases are, if they were captured.
  std::optional<double> attention_share;  ///< Of that program's time.
  std::vector<std::string> backends;      ///< Empty for the default.
  std::optional<DeviceId> device;         ///< Absent for auto.
  std::optional<int> threads;
  std::uint64_t seed = 0;
  TimingPlan timing;
  std::vector<Case> cases;
  std::vector<std::string> warnings;  ///< From reading it.
};

/// A setting that has a key in sweep files and, mostly, a flag of the same name.
struct Setting {
  std::string_view name;
  bool in_timing;  ///< Its key is inside "timing".
  void (*set)(Sweep& sweep, const FieldValue& value);
};

const std::vector<Setting>& sweep_settings();
/// Null if there is none of that name.
const Setting* find_setting(std::string_view name);
/// Throws an InputError for settings that are each fine but not together.
void check_settings(const Sweep& sweep);

}  // namespace sdpa
