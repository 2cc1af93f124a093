// From a failure in a long run to the fewest and smallest calls that show it in a new process.
#pragma once

#include "run/check/finding.hpp"
#include "run/check/prober.hpp"
#include "support/stopwatch.hpp"

namespace sdpa {

/// Past its time it makes nothing smaller, but still looks for calls that fail.
class Isolator {
 public:
  Isolator(Prober& prober, Probe failing, Row row, double seconds);

  /// Quick, as it stays in the worker that is running. What it returns may fail only in that worker.
  const Probe& shrink_in_place();
  CheckFinding confirm();

 private:
  bool has_time() const { return clock_.milliseconds() < 1000 * seconds_; }
  /// Shrinking must not slip to another fault, nor to the edge of the limit, where a failure is luck.
  bool is_the_same(const Row& row) const;
  /// If they do, they become the finding's.
  bool fail_afresh(const std::vector<Probe>& calls);
  bool find_earlier_calls();
  void drop_needless_calls();
  void shrink_afresh();

  Prober& prober_;
  std::vector<Probe> history_;
  CheckFinding finding_;
  Probe shrunk_;
  std::string symptom_;
  double least_severity_;
  double seconds_;
  Stopwatch clock_;
};

}  // namespace sdpa
