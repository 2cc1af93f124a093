// The answer to "what does a quantised cache gain, and what does it cost?"
#pragma once

#include "report/table.hpp"
#include "results/cache_costs.hpp"
#include "results/results.hpp"

namespace sdpa {

struct CacheTable {
  std::string title;
  Table table;
};

/// A line for each type of cache. Empty unless the rows have a case in several types.
std::vector<CacheTable> cache_tables(const Results& results);

inline constexpr const char* cache_tables_note =
    "Errors are relative (L2) to float64 attention: the kernel's on the stored values, and the total on the "
    "values before quantising. A * marks the least total error for its bits.";

}  // namespace sdpa
