// Which rows to check, when there is no time for all.
#pragma once

#include <vector>

#include "core/addressing.hpp"
#include "support/random.hpp"

namespace sdpa::reference {

/// Both lists are sorted.
struct RowSample {
  std::vector<RowPosition> queries;
  std::vector<RowPosition> keys;
  /// If not, every query that sees one of `keys` is among `queries`. If so, the keys are of
  /// one head, and can be checked only if grad_out is zero for its other queries.
  bool is_thinned = false;
};

/// What the reference spends on so many visible pairs of a query and a key, in multiply-adds.
double reference_cost(const Problem& problem, double pairs);

/// `budget` is a reference_cost. Within it, every row. Past it, the first, last
/// and tile-edge rows, and seeded ones spread evenly over the heads and the batch. A key's gradients need
/// all its KV head's queries. If those are past the budget, the sample is thinned where `may_thin`, and else
/// has keys only up to eight times the budget.
RowSample choose_rows(const Problem& problem, double budget, bool may_thin, std::uint64_t seed);

void sort_distinct(std::vector<RowPosition>& rows);

/// One seeded index from each of `count` equal parts of 0 to total - 1, in order.
std::vector<std::int64_t> spread(std::int64_t total, double count, Random& random);

}  // namespace sdpa::reference
