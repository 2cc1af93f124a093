// Charts with a point for each row, and a panel for each dtype.
#pragma once

#include "report/charts/chart_data.hpp"
#include "report/charts/metrics.hpp"

namespace sdpa::charts {

/// Such as error against time.
std::string scatter_chart(const ChartData& data, const Metric& across, const Metric& up);
/// Throughput against arithmetic intensity, under the machine's limits.
std::string roofline_chart(const ChartData& data);

}  // namespace sdpa::charts
