#include "results/compare/history.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "results/conditions.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/statistics/statistics.hpp"
#include "support/statistics/steps.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// The chance of any step in a whole history of plain noise.
constexpr double false_step_rate = 0.01;

/// Of the logarithms. With `of_control`, NaN unless every point has a control time.
double level_of_points(std::span<const TrendPoint> points, bool of_control) {
  std::vector<double> values;
  for (const TrendPoint& point : points) {
    const Timing& timing = *point.row->timing;
    if (of_control && timing.control_ms.empty()) return NAN;
    values.push_back(log_time(of_control ? median_of(timing.control_ms) : timing.median_ms));
  }
  return median_of(std::move(values));
}

void add_steps(Trend& trend, double least_size, double false_rate) {
  std::vector<TrendPoint> timed = trend.points;
  std::erase_if(timed, [](const TrendPoint& point) { return !is_timed(*point.row); });
  std::vector<double> times(timed.size());
  std::ranges::transform(timed, times.begin(),
                         [](const TrendPoint& point) { return log_time(point.row->timing->median_ms); });
  const std::vector<std::size_t> cuts = find_steps(std::move(times), least_size, false_rate);
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    const auto before = std::span(timed).first(cuts[i]).subspan(i == 0 ? 0 : cuts[i - 1]);
    const auto after =
        std::span(timed).first(i + 1 < cuts.size() ? cuts[i + 1] : timed.size()).subspan(cuts[i]);
    const double change = level_of_points(after, false) - level_of_points(before, false);
    const double machine = level_of_points(after, true) - level_of_points(before, true);
    trend.steps.push_back({after[0].run, std::exp(level_of_points(before, false)),
                           std::exp(level_of_points(after, false)), machine / change > 0.5});
  }
}

}  // namespace

void sort_by_date(std::vector<NamedResults>& runs) {
  const auto date_of = [](const NamedResults& run) {
    return setting(run.results.environment.details, "date");
  };
  if (std::ranges::count(runs, "", date_of) == 0) std::ranges::stable_sort(runs, {}, date_of);
}

std::vector<Trend> find_trends(const std::vector<NamedResults>& runs, double threshold) {
  std::vector<Conditions> of_runs;
  of_runs.reserve(runs.size());
  for (const NamedResults& run : runs) of_runs.emplace_back(run.results);
  const std::vector<std::string> conditions = distinctions(of_runs);
  std::vector<Trend> trends;
  std::unordered_map<std::string, std::size_t> places;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const Row& row : runs[run].results.rows) {
      const auto [place, is_new] =
          places.try_emplace(join({conditions[run], row.backend, case_key(row)}, "\n"), trends.size());
      if (is_new) trends.push_back({conditions[run]});
      trends[place->second].points.push_back({run, &row});
    }
  }
  for (Trend& trend : trends)
    add_steps(trend, std::log1p(threshold), false_step_rate / static_cast<double>(trends.size()));
  return trends;
}

}  // namespace sdpa
