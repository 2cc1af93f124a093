#include "report/charts/metrics.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace sdpa::charts {
namespace {

using Value = std::optional<double>;

std::vector<Metric> all_metrics() {
  std::vector<Metric> list;
  for (const Figure& figure : all_figures()) {
    const bool is_total = figure.name.starts_with("total_");
    if (figure.title.empty() || (is_total && figure.unit != Unit::error)) continue;
    Metric& metric = list.emplace_back(figure.name, figure.title, figure.unit, figure.of);
    if (!is_total) continue;
    // A row that is not quantised has no other error than its own.
    metric.read = [&figure, &own = figure_named(figure.name.substr(6))](const Row& row) {
      return row.item.problem.is_quantised() ? figure.of(row) : own.of(row);
    };
  }
  return list;
}

const std::vector<Metric> metrics = all_metrics();

}  // namespace

std::optional<double> Metric::of(const Row& row) const {
  const Value value = read(row);
  return value && (*value == 0 || (*value > 1e-100 && *value < 1e100)) ? value : std::nullopt;
}

std::optional<std::array<double, 2>> Metric::spread_of(const Row& row) const {
  const Value value = of(row);
  if (!value || !row.timing || !row.timing->std_ms || (name != "mean_ms" && !higher_is_better()))
    return std::nullopt;
  const double share = *row.timing->std_ms / row.timing->mean_ms;
  if (!(share >= 0 && share < 1e6)) return std::nullopt;
  // For a rate this is the first-order spread.
  return {{*value * std::max(1 - share, 0.0), *value * (1 + share)}};
}

const Metric* find_metric(std::string_view name) {
  std::string word = lowercase(trim(name));
  std::ranges::replace(word, '-', '_');
  for (const auto& [alias, meant] : {std::pair{"time", "mean_ms"},
                                     {"throughput", "tflops"},
                                     {"memory", "workspace_bytes"},
                                     {"error", "rmse"},
                                     {"total_error", "total_relative_l2"}}) {
    if (word == alias) word = meant;
  }
  const auto found = std::ranges::find(metrics, word, &Metric::name);
  return found == metrics.end() ? nullptr : &*found;
}

std::vector<std::string> metric_names() {
  std::vector<std::string> names{"time", "throughput", "memory", "error", "total_error"};
  for (const Metric& metric : metrics) names.emplace_back(metric.name);
  return names;
}

std::string format_tick(double value, Unit unit) {
  if (value == 0) return "0";
  std::string text = format_value(value, unit);
  const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  if (text.find('.') > end) return text;
  const std::size_t last = text.find_last_not_of('0', end - 1);
  const std::size_t keep = text[last] == '.' ? last : last + 1;
  return text.erase(keep, end - keep);
}

}  // namespace sdpa::charts
