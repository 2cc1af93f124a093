// A metric against a swept field, with a panel for each combination of the other fields.
#pragma once

#include "core/case_fields.hpp"
#include "report/charts/chart_data.hpp"
#include "report/charts/metrics.hpp"

namespace sdpa::charts {

std::string sweep_chart(const ChartData& data, const CaseField& field, const Metric& metric);

/// The numeric field that gives the longest lines. Null if, on average, none gives `least_points` to a line.
const CaseField* choose_swept_field(const ChartData& data, double least_points);

/// Whether some backend has this keyword from --param.
bool has_parameter(const ChartData& data, const std::string& name);
/// A panel for each case. A backend without the parameter is a level line.
std::string parameter_chart(const ChartData& data, const std::string& name, const Metric& metric);

}  // namespace sdpa::charts
