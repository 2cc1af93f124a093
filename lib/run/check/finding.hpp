// A failure, and what tells its cause from that of another.
#pragma once

#include "core/row.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

struct CheckFinding {
  Probe first;  ///< On which it first showed.
  /// Shrunk. The last fails in a new process, after the others. Empty if no such calls were found.
  std::vector<Probe> calls;
  Row row;                 ///< Of the last call, or else of the first probe.
  std::int64_t cases = 1;  ///< The failures that are put down to it.
};

/// How the reason starts where a sequence has other bits alone than in its batch.
inline constexpr std::string_view varies_with_batch = "it is not batch-invariant: ";
bool lacks_invariance(const Row& row);

/// The way in which a row fails: a crash, one exception, a NaN, bits that vary with the batch, or finite
/// errors.
std::string symptom_of(const Row& row);
/// How many times what rounding explains the worst row is off by. Infinite for any other kind of failure.
double severity_of(const Row& row);

/// Whether `probe` has each option and special input of `shrunk`, at no smaller sizes.
bool has_all_of(const Probe& probe, const Probe& shrunk);
/// Whether two shrunk probes need the same options, whatever their sizes, dtypes and values.
bool need_the_same_options(const Probe& one, const Probe& other);

}  // namespace sdpa
