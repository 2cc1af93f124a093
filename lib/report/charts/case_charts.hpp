// Charts with a panel for each case, and in it a labelled line for each backend.
#pragma once

#include "report/charts/chart_data.hpp"
#include "report/charts/metrics.hpp"

namespace sdpa::charts {

std::string bar_chart(const ChartData& data, const Metric& metric);
/// Each row's samples around its own median.
std::string samples_chart(const ChartData& data);

}  // namespace sdpa::charts
