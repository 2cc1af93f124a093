// What each type of cache gains in time and costs in error, where a sweep has one case in several types.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/row.hpp"

namespace sdpa {

/// The output's deviation from attention on the values before any was quantised.
inline const std::optional<Deviation>& total_deviation_of(const Row& row) {
  return row.item.problem.is_quantised() ? row.total_deviation : row.deviation;
}

/// How K and V are stored.
struct CacheForm {
  DType keys, values;
  bool is_rotated = false;

  bool operator==(const CacheForm&) const = default;
  /// "q4_0", "q4_0 rotated", or K's type and V's: "q8_0/q4_0".
  std::string name() const;
};

/// That of its form, or "float8_e4m3 q, int8" where the queries are quantised too.
std::string cache_name(const Problem& problem);
/// The case on its source values, which the cases that differ only in their quantising have in common.
Case source_case(const Row& row);

/// Each figure is of the fastest correct backend of each case.
struct CacheCost {
  std::string cache;
  std::vector<std::string> backends;
  std::size_t cases = 0;  ///< That have such a backend.
  double bits = 0;        ///< For each value of K and V, with the scales of its blocks.
  double ms = 0;
  double bytes = 0;
  std::optional<double> kernel_error, total_error;  ///< Relative, and the largest of the cases.
  /// It has all the cases, and no other has a smaller total error in as few bits.
  bool is_best_for_its_bits = false;
};

struct CacheComparison {
  std::vector<Case> cases;  ///< Source cases: one, or all of a model's, weighted by their calls.
  std::vector<CacheCost> costs;
};

/// One for each source case that the rows have in several types or, if `add_up`, one for them all.
std::vector<CacheComparison> compare_caches(std::span<const Row> rows, bool add_up);

}  // namespace sdpa
