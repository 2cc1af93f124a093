// Picks the chart that suits a request and the data.
#pragma once

#include <memory>

#include "core/case_fields.hpp"
#include "report/charts/chart_data.hpp"
#include "report/charts/metrics.hpp"

namespace sdpa::charts {

enum class ChartKind : std::uint8_t { automatic, bars, lines, accuracy, roofline, samples, caches };

struct PlotRequest {
  ChartKind kind = ChartKind::automatic;
  const CaseField* x_field = nullptr;
  const Metric* x_metric = nullptr;
  std::string x_parameter;  ///< Any other name, which only the results can tell from a mistake.
  const Metric* y = nullptr;
  std::shared_ptr<const Metric> speed_up;

  // These throw an InputError that lists what is accepted.
  void set_kind(const std::string& name);
  void set_x(const std::string& name);
  void set_y(const std::string& name);
  /// Makes y the speed-up over that backend, and notes it in the rows' timing.
  void set_baseline(const std::string& name, std::vector<NamedResults>& runs);
};

/// Whether any row has this metric.
bool has_values(const ChartData& data, const Metric& metric);
bool has_samples(const ChartData& data);

/// SVG. Throws an InputError if the request contradicts itself, or the data has nothing to show for it.
std::string plot(const ChartData& data, PlotRequest request);

}  // namespace sdpa::charts
