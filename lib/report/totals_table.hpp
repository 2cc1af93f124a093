// The answer to "which backend is best for my model?"
#pragma once

#include "report/table.hpp"
#include "results/results.hpp"
#include "results/totals.hpp"

namespace sdpa {

/// More of a model's cases than this are shown by their kinds.
constexpr std::size_t most_cases_shown_apart = 12;

/// A line for each case, or kind of case, and a column for each backend, and under them the totals.
Table totals_table(std::span<const Row> rows, const Totals& totals, const std::string& baseline);

/// Which backend to pick and what it gains, in a sentence or a few.
std::vector<std::string> advice_from(const Results& results, const Totals& totals,
                                     const std::string& baseline);

/// Whether the cases are a model's, so that their total means something.
bool is_of_a_model(const Results& results);

}  // namespace sdpa
