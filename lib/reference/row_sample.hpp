// Which rows to check, when there is no time for all.
#pragma once

#include <vector>

#include "core/addressing.hpp"

namespace sdpa::reference {

/// Both lists are sorted. Every query that reads the KV head of one of `keys` is among `queries`.
struct RowSample {
  std::vector<RowPosition> queries;
  std::vector<RowPosition> keys;
};

/// `budget` counts visible pairs times head_dim + value_dim. Within it, every row. Past it, the first, last
/// and tile-edge rows, and seeded ones spread evenly over the heads and the batch. Keys need a whole KV
/// head's queries; without `always_keys` they are left out if one is past the budget.
RowSample choose_rows(const Problem& problem, double budget, bool always_keys, std::uint64_t seed);

}  // namespace sdpa::reference
