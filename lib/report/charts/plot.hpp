// Picks the chart that suits a request and the data.
#pragma once

#include "core/case_fields.hpp"
#include "report/charts/chart_data.hpp"
#include "report/charts/metrics.hpp"

namespace sdpa::charts {

enum class ChartKind : std::uint8_t { automatic, bars, lines, accuracy, roofline, samples };

struct PlotRequest {
  ChartKind kind = ChartKind::automatic;
  const CaseField* x_field = nullptr;
  const Metric* x_metric = nullptr;
  const Metric* y = nullptr;

  // These throw an InputError that lists what is accepted.
  void set_kind(const std::string& name);
  void set_x(const std::string& name);
  void set_y(const std::string& name);
};

/// Whether any row has this metric.
bool has_values(const ChartData& data, const Metric& metric);
bool has_samples(const ChartData& data);

/// SVG. Throws an InputError if the request contradicts itself, or the data has nothing to show for it.
std::string plot(const ChartData& data, PlotRequest request);

}  // namespace sdpa::charts
