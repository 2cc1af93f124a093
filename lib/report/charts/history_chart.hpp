#pragma once

#include "results/compare/history.hpp"

namespace sdpa::charts {

/// Median time by run, with a panel for each case and a mark at each step.
std::string history_chart(const std::vector<NamedResults>& runs, const std::vector<Trend>& trends,
                          const std::string& title);

}  // namespace sdpa::charts
