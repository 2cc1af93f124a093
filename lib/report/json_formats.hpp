// JSON for other programs. It is gathered here so that one file of this library compiles the JSON header.
#pragma once

#include <string>

#include "results/compare/comparison.hpp"
#include "results/results.hpp"

namespace sdpa {

std::string comparison_to_json(const Comparison& comparison);

// In these two, a row that failed has an entry that says so, and no time. A refused row has none.

/// As Google Benchmark writes it: an entry for each repetition, then the aggregates.
std::string results_to_gbench(const Results& results);
/// github-action-benchmark's customSmallerIsBetter.
std::string results_to_github_action(const Results& results);

}  // namespace sdpa
