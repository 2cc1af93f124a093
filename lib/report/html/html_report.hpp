#pragma once

#include <string>
#include <vector>

#include "results/compare/compare_runs.hpp"

namespace sdpa {

/// One self-contained page. Of exactly two runs, the first is the base of a comparison.
std::string html_report(const std::vector<NamedResults>& runs, const CompareOptions& options,
                        const std::string& title = "");

}  // namespace sdpa
