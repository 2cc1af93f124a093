#include "report/charts/sweep_chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "report/charts/facets.hpp"
#include "report/charts/xy_chart.hpp"
#include "results/parameters.hpp"
#include "support/text.hpp"

namespace sdpa::charts {
namespace {

std::optional<double> number_in(const FieldValue& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
  const auto* const real = std::get_if<double>(&value);
  return real == nullptr ? std::nullopt : std::optional(*real);
}

/// Where each value of the field lies: at its number, or in a row if some are words.
std::map<std::string, double> positions_of(const Facet& facet, const CaseField& field, bool& numeric) {
  std::vector<FieldValue> values;
  for (const ChartCase* one_case : facet) values.push_back(field.get(one_case->first().item));
  numeric = std::ranges::all_of(values, [](const FieldValue& value) { return number_in(value).has_value(); });
  std::ranges::stable_sort(values, {},
                           [](const FieldValue& value) { return number_in(value).value_or(INFINITY); });
  std::map<std::string, double> positions;
  for (const FieldValue& value : values)
    positions.try_emplace(to_text(value), numeric ? *number_in(value) : positions.size());
  return positions;
}

XyPanel panel_of(const ChartData& data, const Facet& facet, const CaseField& field, const Metric& metric,
                 bool& numeric) {
  const auto positions = positions_of(facet, field, numeric);
  std::vector<Tick> ticks;
  ticks.reserve(positions.size());
  for (const auto& [text, position] : positions) ticks.push_back({position, text.empty() ? "none" : text});
  std::ranges::sort(ticks, {}, &Tick::value);

  XyPanel panel{.title = facet_title(data, facet, field), .x_axis = axis_through(std::move(ticks))};
  if (!numeric) panel.x_axis = {-0.4, panel.x_axis.high + 0.4, false, panel.x_axis.ticks};
  for (const ChartCase* one_case : facet) {
    const double position = positions.at(to_text(field.get(one_case->first().item)));
    for (const Entry& entry : one_case->entries) {
      const double sidestep = numeric ? 0 : 0.5 * ((entry.series + 0.5) / data.series.size() - 0.5);
      panel.points.push_back(
          {entry, position + sidestep, metric.of(*entry.row), metric.spread_of(*entry.row)});
    }
  }
  std::ranges::stable_sort(panel.points, {}, &Point::x);
  return panel;
}

}  // namespace

std::string sweep_chart(const ChartData& data, const CaseField& field, const Metric& metric) {
  XyChart chart{.title = fmt::format("{} by {} ({} is better)", metric.title, field.name,
                                     metric.higher_is_better() ? "higher" : "lower"),
                .x_title = std::string(field.name),
                .y_unit = metric.unit,
                .joins_points = true};
  for (const Facet& facet : facets_for(data, field)) {
    bool numeric = false;
    chart.panels.push_back(panel_of(data, facet, field, metric, numeric));
    chart.joins_points = chart.joins_points && numeric;
    if (std::ranges::any_of(chart.panels.back().points,
                            [](const Point& point) { return point.spread.has_value(); })) {
      chart.footnote = "Whiskers are one standard deviation over all iterations.";
    }
  }
  return draw_xy_chart(data, chart);
}

bool has_parameter(const ChartData& data, const std::string& name) {
  return std::ranges::any_of(data.series, [&](const Series& series) {
    return std::ranges::count(parameters_of(series.backend), name, &ParameterChoice::name) > 0;
  });
}

std::string parameter_chart(const ChartData& data, const std::string& name, const Metric& metric) {
  // The backends that differ in this parameter alone become one series.
  ChartData joined = data;
  joined.series.clear();
  std::vector<std::size_t> series_of;
  std::vector<std::optional<std::string>> value_of;
  std::vector<Tick> ticks;
  for (Series series : data.series) {
    std::vector<std::string> others;
    std::optional<std::string>& value = value_of.emplace_back();
    for (const ParameterChoice& parameter : parameters_of(series.backend)) {
      if (parameter.name == name)
        value = parameter.value;
      else
        others.push_back(parameter.name + '=' + parameter.value);
    }
    series.label.replace(
        0, series.backend.size(),
        without_parameters(series.backend) + (others.empty() ? "" : '[' + join(others, ",") + ']'));
    series_of.push_back(std::ranges::find(joined.series, series.label, &Series::label) -
                        joined.series.begin());
    if (series_of.back() == joined.series.size()) joined.series.push_back(series);
    if (value && std::ranges::count(ticks, *value, &Tick::label) == 0)
      ticks.push_back({parse_number(*value).value_or(NAN), *value});
  }
  const bool numeric = std::ranges::all_of(ticks, [](const Tick& tick) { return std::isfinite(tick.value); });
  for (std::size_t i = 0; !numeric && i < ticks.size(); ++i) ticks[i].value = static_cast<double>(i);
  std::ranges::sort(ticks, {}, &Tick::value);

  XyChart chart{.title = fmt::format("{} by {} ({} is better)", metric.title, name,
                                     metric.higher_is_better() ? "higher" : "lower"),
                .x_title = name,
                .y_unit = metric.unit,
                .joins_points = true};
  for (ChartCase& one_case : joined.cases) {
    XyPanel& panel = chart.panels.emplace_back(
        XyPanel{.title = joined.label_of({&one_case}), .x_axis = axis_through(ticks)});
    for (const Tick& tick : ticks) {
      for (const auto& [row, series] : one_case.entries) {
        if (value_of[series].value_or(tick.label) == tick.label)
          panel.points.push_back(
              {{row, series_of[series]}, tick.value, metric.of(*row), metric.spread_of(*row)});
      }
    }
    for (Entry& entry : one_case.entries) entry.series = series_of[entry.series];
  }
  return draw_xy_chart(joined, chart);
}

const CaseField* choose_swept_field(const ChartData& data, double least_points) {
  const CaseField* best = nullptr;
  double most_points = 0;
  for (const char* name : {"seq_len", "kv_len", "batch", "heads", "kv_heads", "head_dim", "value_dim",
                           "window_left", "window_right", "page_size", "softcap", "dropout"}) {
    const CaseField& field = *find_case_field(name);
    const std::vector<Facet> facets = facets_for(data, field);
    double points = 0;
    for (const Facet& facet : facets) {
      bool numeric = false;
      points += static_cast<double>(positions_of(facet, field, numeric).size()) / facets.size();
    }
    if (points < least_points - 1e-9 || points <= most_points + 1e-9) continue;
    most_points = points;
    best = &field;
  }
  return best;
}

}  // namespace sdpa::charts
