#include "report/charts/sweep_chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "report/charts/xy_chart.hpp"

namespace sdpa::charts {
namespace {

using Facet = std::vector<const ChartCase*>;

std::optional<double> number_in(const FieldValue& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
  const auto* const real = std::get_if<double>(&value);
  return real == nullptr ? std::nullopt : std::optional(*real);
}

/// Whether `other` moves with the swept field in this case: by default, as kv_len does with seq_len, or to
/// keep the tokens or the model's width the same throughout.
bool follows(std::string_view other, std::string_view swept, const Problem& problem, bool keeps_product) {
  if (swept == "seq_len")
    return (other == "kv_len" && problem.kv_len == problem.seq_len) || (other == "batch" && keeps_product);
  const bool plain_heads = other == "kv_heads" && problem.kv_heads == problem.heads;
  if (swept == "heads") return plain_heads;
  if (swept == "kv_len") return other == "seq_len" && problem.kv_len == problem.seq_len && keeps_product;
  if (swept != "head_dim") return false;
  return (other == "value_dim" && problem.value_dim == problem.head_dim) ||
         (other == "scale" && !problem.scale) || (keeps_product && (other == "heads" || plain_heads));
}

/// For kv_len: whether it equals seq_len throughout.
bool keeps_product(const ChartData& data, std::string_view swept) {
  std::set<double> products;
  for (const ChartCase& one_case : data.cases) {
    const Problem& problem = one_case.first().item.problem;
    const auto times = [](double left, double right) { return left * right; };
    products.insert(swept == "seq_len" ? times(problem.batch, problem.seq_len)
                                       : (swept == "kv_len" ? problem.kv_len - problem.seq_len
                                                            : times(problem.heads, problem.head_dim)));
  }
  return products.size() == 1;
}

std::vector<Facet> facets_for(const ChartData& data, const CaseField& swept, bool by_name) {
  const bool constant_product = keeps_product(data, swept.name);
  std::vector<Facet> facets;
  std::map<std::string, std::size_t> positions;
  for (const ChartCase& one_case : data.cases) {
    const Case& item = one_case.first().item;
    std::string key;
    for (const CaseField& field : case_fields()) {
      const bool ignored = &field == &swept || (field.name == "name" && !by_name) ||
                           follows(field.name, swept.name, item.problem, constant_product);
      key += (ignored ? "" : to_text(field.get(item))) + '\n';
    }
    const auto [place, is_new] = positions.try_emplace(key, facets.size());
    if (is_new) facets.emplace_back();
    facets[place->second].push_back(&one_case);
  }
  return facets;
}

/// Names divide the panels, unless every case has its own.
std::vector<Facet> facets_for(const ChartData& data, const CaseField& swept) {
  auto facets = facets_for(data, swept, true);
  return facets.size() < data.cases.size() ? facets : facets_for(data, swept, false);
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

  XyPanel panel{.title = data.label_of(facet), .x_axis = axis_through(std::move(ticks))};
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
