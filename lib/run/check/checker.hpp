// Runs one backend through a plan, and sorts its failures by cause.
#pragma once

#include <map>

#include "run/check/finding.hpp"
#include "run/check/plan.hpp"
#include "run/contenders/contender.hpp"

namespace sdpa {

/// Why a check ended.
enum class Ending : std::uint8_t { complete, out_of_time, enough_failures, interrupted };

struct CheckReport {
  std::string backend;
  std::int64_t passed = 0;
  std::int64_t failed = 0;
  std::int64_t refused = 0;
  std::int64_t skipped = 0;  ///< As they had all that a known failure needs.
  std::int64_t planned = 0;
  /// Under invariance: the batches that had a sequence compared with its own call.
  std::optional<std::int64_t> compared;
  std::vector<Probe> refused_fixed;
  std::map<std::string, std::int64_t>
      refusals;  ///< By reason, with the first of those that differ only in numbers.
  Coverage coverage;
  std::vector<CheckFinding> findings;  ///< The worst first.
  Ending ending = Ending::complete;
  double seconds = 0;

  /// Why a pass says little, if it does.
  std::optional<std::string> doubt() const;
  /// Whether it refused an edge case, or the whole of an option, that any plugin can be offered.
  bool refuses_something_basic() const;
};

struct CheckListener {
  std::function<void(double share, const Probe&)> on_progress;
  /// A failure that may be new is about to be shrunk.
  std::function<void(const Probe&, const Row&)> on_failure;
};

CheckReport check_backend(Contender& contender, const ProbePlan& plan, const TrialSettings& settings,
                          double max_seconds, const CheckListener& listener);

}  // namespace sdpa
