#include "report/charts/plot.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/charts/cache_chart.hpp"
#include "report/charts/case_charts.hpp"
#include "report/charts/scatter_charts.hpp"
#include "report/charts/sweep_chart.hpp"
#include "results/ranking.hpp"
#include "support/errors.hpp"

namespace sdpa::charts {
namespace {

const std::vector<std::string> kind_names{"auto",     "bars",    "lines", "accuracy",
                                          "roofline", "samples", "caches"};

bool any_row(const ChartData& data, const auto& test) {
  return std::ranges::any_of(data.cases, [&](const ChartCase& one_case) {
    return std::ranges::any_of(one_case.entries, [&](const Entry& entry) { return test(*entry.row); });
  });
}

const Metric& required(const ChartData& data, const Metric* chosen, std::string_view otherwise) {
  const Metric& metric = chosen != nullptr ? *chosen : *find_metric(otherwise);
  if (has_values(data, metric)) return metric;
  std::vector<std::string> present = metric_names();
  std::erase_if(present, [&](const std::string& name) { return !has_values(data, *find_metric(name)); });
  throw InputError(fmt::format("no row has {}{}", metric.name,
                               present.empty() ? "" : "; these results have: " + join(present, ", ")));
}

void check_consistent(const PlotRequest& request) {
  using enum ChartKind;
  const ChartKind kind = request.kind;
  const bool stray_x = ((request.x_field != nullptr || !request.x_parameter.empty()) && kind != lines) ||
                       (request.x_metric != nullptr && kind != accuracy);
  const bool stray_y = request.y != nullptr && (kind == roofline || kind == samples || kind == caches);
  if (kind != automatic && (stray_x || stray_y)) {
    throw InputError(fmt::format("a chart of the kind {} has no use for this {}",
                                 kind_names[static_cast<std::size_t>(kind)], stray_x ? "--x" : "--y"));
  }
}

}  // namespace

void PlotRequest::set_kind(const std::string& name) {
  kind = static_cast<ChartKind>(as_choice(name, kind_names));
}

void PlotRequest::set_x(const std::string& name) {
  x_metric = find_metric(name);
  if (x_metric != nullptr) return;
  std::string word = lowercase(trim(name));
  std::ranges::replace(word, '-', '_');
  x_field = find_case_field(word);
  if (x_field == nullptr) x_parameter = name;
}

void PlotRequest::set_y(const std::string& name) {
  y = find_metric(name);
  if (y != nullptr) return;
  std::vector<std::string> accepted = metric_names();
  accepted.emplace_back("roofline");
  as_choice(name, accepted);
  kind = ChartKind::roofline;
}

void PlotRequest::set_baseline(const std::string& name, std::vector<NamedResults>& runs) {
  if ((y != nullptr && y != find_metric("time")) || kind == ChartKind::roofline ||
      kind == ChartKind::samples || kind == ChartKind::caches)
    throw InputError(
        "--baseline shows a speed-up, and so goes with no other --y, and no roofline, samples or caches");
  std::vector<std::string> backends;
  std::map<std::string, double> first_times;
  for (const NamedResults& run : runs) {
    for (const Row& row : run.results.rows) {
      if (is_timed(row) && std::ranges::count(backends, row.backend) == 0) backends.push_back(row.backend);
      if (is_timed(row) && row.backend == name) first_times.try_emplace(case_key(row), row.timing->mean_ms);
    }
  }
  if (first_times.empty())
    throw InputError(
        fmt::format("--baseline: {} has no timed row. {}", in_quotes(name), suggest(name, backends)));
  for (NamedResults& run : runs) {
    for (Row& row : run.results.rows) {
      const auto base = first_times.find(case_key(row));
      if (row.timing && base != first_times.end())
        row.timing->figures["speed_up"] = base->second / row.timing->mean_ms;
    }
  }
  speed_up =
      std::make_shared<Metric>("speed_up", "Speed-up over " + name, Unit::speed_up, [](const Row& row) {
        return row.timing && row.timing->figures.contains("speed_up")
                   ? std::optional(row.timing->figures.at("speed_up"))
                   : std::nullopt;
      });
  y = speed_up.get();
  if (kind == ChartKind::accuracy && x_metric == nullptr) x_metric = find_metric("error");
}

bool has_values(const ChartData& data, const Metric& metric) {
  return any_row(data, [&](const Row& row) { return metric.of(row).has_value(); });
}

bool has_samples(const ChartData& data) {
  return any_row(data, [](const Row& row) { return row.timing && !row.timing->samples_ms.empty(); });
}

std::string plot(const ChartData& data, PlotRequest request) {
  using enum ChartKind;
  check_consistent(request);
  if (data.cases.empty()) throw InputError("the results have no rows to plot");
  if (const std::string& name = request.x_parameter; !name.empty()) {
    if (has_parameter(data, name)) return parameter_chart(data, name, required(data, request.y, "time"));
    std::vector<std::string> accepted = case_field_names();
    std::ranges::copy(metric_names(), std::back_inserter(accepted));
    throw InputError(fmt::format("--x: got {}, which is no case field, metric or --param. {}",
                                 in_quotes(name), suggest(name, accepted)));
  }
  if (request.kind == samples) {
    if (!has_samples(data))
      throw InputError("no row has samples; a CSV file never has, so plot the results folder or its JSON");
    return samples_chart(data);
  }
  if (request.kind == roofline) {
    required(data, nullptr, "tflops");
    return roofline_chart(data);
  }
  const bool is_open = request.kind == automatic && request.x_field == nullptr &&
                       request.x_metric == nullptr && request.y == nullptr;
  if ((is_open || request.kind == caches) && compares_caches(data)) return cache_chart(data);
  if (request.kind == caches)
    throw InputError("no case was timed with two types of cache; sweep --kv-dtype in the run");
  if (request.kind == accuracy || request.x_metric != nullptr) {
    return scatter_chart(data, required(data, request.x_metric, "time"), required(data, request.y, "rmse"));
  }

  // An emulated run has errors but no times.
  const bool untimed = !has_values(data, *find_metric("time")) && has_values(data, *find_metric("rmse"));
  const Metric& metric = required(data, request.y, untimed ? "rmse" : "time");
  if (request.x_field == nullptr && request.kind != bars)
    request.x_field = choose_swept_field(data, request.kind == lines ? 1 : 2.5);
  return request.x_field != nullptr ? sweep_chart(data, *request.x_field, metric) : bar_chart(data, metric);
}

}  // namespace sdpa::charts
