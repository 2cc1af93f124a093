#include "report/charts/cache_chart.hpp"

#include <algorithm>
#include <map>

#include "report/charts/xy_chart.hpp"
#include "report/wording.hpp"
#include "results/cache_costs.hpp"

namespace sdpa::charts {
namespace {

/// The fastest correct point of a case bears its name; the others lie level with it.
void add_cache_points(const ChartCase& one_case, std::vector<Point>& points) {
  std::vector<Point> own;
  for (const Entry& entry : one_case.entries) {
    const auto time = find_metric("time")->of(*entry.row);
    const auto error = find_metric("total_error")->of(*entry.row);
    if (time && error) own.push_back({entry, *time, error});
  }
  if (own.empty()) return;
  const auto rank = [](const Point& point) {
    return std::pair(point.entry.row->status != Status::ok, point.x);
  };
  std::ranges::min_element(own, {}, rank)->label = cache_name(one_case.first().item.problem);
  points.insert(points.end(), own.begin(), own.end());
}

/// A point for each cache and series that has all the cases: their time in all, and their largest error.
XyPanel whole_model_panel(const std::vector<XyPanel>& panels) {
  std::map<std::pair<std::string, std::size_t>, std::pair<Point, std::size_t>> sums;
  for (const XyPanel& panel : panels) {
    for (const Point& point : panel.points) {
      const Row& row = *point.entry.row;
      if (row.status != Status::ok) continue;
      auto& [sum, cases] =
          sums.try_emplace({cache_name(row.item.problem), point.entry.series}, Point{point.entry, 0}, 0)
              .first->second;
      sum.x += point.x * static_cast<double>(row.item.calls);
      if (point.y > sum.y) std::tie(sum.entry, sum.y) = std::tie(point.entry, point.y);
      ++cases;
    }
  }
  XyPanel whole{"All calls of " + count_of(panels.size(), "case") + ", with the largest error"};
  std::map<std::string, std::size_t> fastest;
  for (const auto& [key, sum] : sums) {
    if (sum.second < panels.size()) continue;
    std::size_t& place = fastest.try_emplace(key.first, whole.points.size()).first->second;
    whole.points.push_back(sum.first);
    if (sum.first.x < whole.points[place].x) place = whole.points.size() - 1;
  }
  for (const auto& [cache, place] : fastest) whole.points[place].label = cache;
  return whole;
}

std::vector<XyPanel> cache_panels(const ChartData& data) {
  std::vector<XyPanel> panels;
  std::map<std::string, std::size_t> places;
  for (const ChartCase& one_case : data.cases) {
    const Case source = source_case(one_case.first());
    const std::string title = case_label(source.name, case_id(source));
    const auto [place, is_new] = places.try_emplace(title, panels.size());
    if (is_new) panels.push_back({title});
    add_cache_points(one_case, panels[place->second].points);
  }
  std::erase_if(panels, [](const XyPanel& panel) {
    return std::ranges::count_if(panel.points, [](const Point& point) { return !point.label.empty(); }) < 2;
  });
  if (!data.is_of_a_model || panels.size() < 2) return panels;
  XyPanel whole = whole_model_panel(panels);
  return whole.points.empty() ? std::vector<XyPanel>() : std::vector{std::move(whole)};
}

}  // namespace

bool compares_caches(const ChartData& data) { return !cache_panels(data).empty(); }

std::string cache_chart(const ChartData& data) {
  XyChart chart{.title = "Total error against time, for each type of cache",
                .x_title = "Mean time",
                .y_unit = Unit::error,
                .y_spacing = Spacing::logarithmic,
                .panels = cache_panels(data),
                .footnote =
                    "The error is relative (L2) to float64 attention on the values before quantising, on a "
                    "logarithmic axis."};
  for (XyPanel& panel : chart.panels) {
    std::vector<double> times(panel.points.size());
    std::ranges::transform(panel.points, times.begin(), &Point::x);
    panel.x_axis = fit_axis(times, Unit::milliseconds, Spacing::automatic);
  }
  return draw_xy_chart(data, chart);
}

}  // namespace sdpa::charts
