// The outcome of one case on one backend. What was not measured is absent, never zero.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/case.hpp"
#include "core/kernel_time.hpp"

namespace sdpa {

enum class Status : std::uint8_t { ok, unsupported, out_of_memory, wrong, error, crashed, timeout };

inline const std::vector<std::string>& status_names() {
  static const std::vector<std::string> names{"ok",    "unsupported", "out_of_memory", "wrong",
                                              "error", "crashed",     "timeout"};
  return names;
}
inline const std::string& name_of(Status status) { return status_names()[static_cast<std::size_t>(status)]; }
/// A refusal is not a failure.
inline bool is_failure(Status status) { return status >= Status::wrong; }

/// One list for each repetition, one number for each iteration.
using Samples = std::vector<std::vector<double>>;

struct Timing {
  // Over all samples.
  double mean_ms = 0;
  std::optional<double> std_ms;
  double median_ms = 0;
  double min_ms = 0;
  double p95_ms = 0;
  // Over the repetitions' means.
  std::optional<double> repetition_std_ms;
  std::optional<std::array<double, 2>> ci95_ms;

  std::optional<double> first_call_ms;
  Samples samples_ms;  ///< Empty when read from CSV.
  /// For each repetition, the time of a fixed control workload run beside it: how fast the machine was just
  /// then. Empty where there is none.
  std::vector<double> control_ms;
  /// What the device's timer adds, such as launch_overhead_ms; written beside the fields above.
  std::map<std::string, double> figures;

  bool operator==(const Timing&) const = default;
};

/// From the float64 reference, over the finite values of the checked rows: absent if there were none.
struct Deviation {
  std::optional<double> max_abs;
  std::optional<double> mean_abs;
  std::optional<double> rmse;
  std::optional<double> relative_l2;
  /// The error as a multiple of what plain arithmetic of this dtype makes on these inputs: the root mean
  /// square over the rows, and the worst row. The verdict rests on these two.
  std::optional<double> error_ratio;
  std::optional<double> worst_row_ratio;
  std::int64_t non_finite = 0;  ///< In the whole tensor, where the reference is finite.
  std::int64_t rows_checked = 0;
  std::int64_t rows_total = 0;
  std::int64_t rows_screened = 0;

  bool operator==(const Deviation&) const = default;
};

struct GradientDeviation {
  std::optional<Deviation> dq{}, dk{}, dv{};
  std::optional<Deviation> dmask{}, dsinks{};  ///< Under bias_grad.
  std::optional<Deviation> dx{};               ///< A layer has it, and no other.

  bool operator==(const GradientDeviation&) const = default;
};

/// "mine" for "mine[block=64]", which is one of the backends that --param makes of a plugin.
inline std::string without_parameters(const std::string& backend) {
  return backend.ends_with(']') ? backend.substr(0, backend.find('[')) : backend;
}

struct Row {
  std::string id;
  Case item;  ///< "case" in the files.
  std::string backend;
  std::optional<std::string> selected;
  std::optional<std::string> implementation;
  std::string device;
  Status status = Status::ok;
  std::vector<std::string> reasons;
  std::vector<std::string> warnings;
  std::optional<Timing> timing;                    ///< A `wrong` row may have one too.
  std::optional<std::vector<KernelTime>> kernels;  ///< Where the timer sees them.
  double flops = 0;
  double bytes = 0;  ///< The least traffic, on which gb_per_s rests.
  std::optional<double> tflops;
  std::optional<double> gb_per_s;
  /// The machine's limits for this case, and the least time that they allow over the mean time.
  std::optional<double> peak_tflops;
  std::optional<double> peak_gb_per_s;
  std::optional<double> fraction_of_roofline;
  std::optional<std::int64_t> workspace_bytes;
  /// The most memory that it held besides our tensors, as the system or the driver saw it.
  std::optional<std::int64_t> peak_bytes;
  std::optional<double> prepare_ms;   ///< Of a plugin's untimed work on the inputs.
  std::optional<bool> deterministic;  ///< Whether every call on the same inputs gave the same bits.
  std::optional<bool> approximate;    ///< Whether a tolerance took the place of the verdict's limits.
  std::optional<double> tolerance;
  std::optional<Deviation> deviation;
  /// Of a quantised case: from the reference on the source values. It has no say in the verdict.
  std::optional<Deviation> total_deviation;
  std::optional<Deviation> lse_deviation;
  std::optional<GradientDeviation> gradient_deviation;
  std::optional<std::string> saved_tensors;
  std::int64_t index = 0;             ///< The position in the whole sweep, before any sharding.
  std::optional<std::int64_t> shard;  ///< After a merge, the position of its environment in `shards`.
  /// Not stored: it is `wrong` for a value that is finite where the reference is not, or the reverse.
  bool misplaces_non_finite = false;

  bool operator==(const Row&) const = default;
};

}  // namespace sdpa
