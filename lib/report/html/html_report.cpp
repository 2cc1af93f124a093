#include "report/html/html_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/cache_tables.hpp"
#include "report/charts/cache_chart.hpp"
#include "report/charts/case_charts.hpp"
#include "report/charts/plot.hpp"
#include "report/charts/scatter_charts.hpp"
#include "report/charts/sweep_chart.hpp"
#include "report/figure_columns.hpp"
#include "report/html/comparison_section.hpp"
#include "report/html/page.hpp"
#include "report/row_table.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

using Runs = std::vector<NamedResults>;

/// Past this a browser crawls, and nobody reads on.
constexpr std::size_t most_charted_cases = 400;

std::string for_each_run(const Runs& runs, const std::function<std::string(const Results&)>& render) {
  std::string html;
  for (const NamedResults& run : runs) {
    const std::string part = render(run.results);
    if (!part.empty()) html += (runs.size() > 1 ? html_element("h3", run.label) : "") + part;
  }
  return html;
}

Cell error_cell(std::optional<double> value) {
  return {value ? format_error(value) : "", Tone::plain, value};
}

std::vector<Cell> answer_for(std::span<const Row> one_case) {
  std::vector<std::string> failures;
  for (const Row& row : one_case) {
    if (row.status != Status::ok) failures.push_back(row.backend + ": " + status_label(row.status));
  }
  const bool any_failed = std::ranges::any_of(one_case, is_failure, &Row::status);
  const Cell others(join(failures, ", "), any_failed ? Tone::warning : Tone::faint);
  const auto fastest = fastest_rows(one_case);
  if (fastest.empty())
    return {case_label(one_case[0]),
            {failures.size() < one_case.size() ? "not timed" : "none", Tone::faint},
            "",
            "",
            "",
            "",
            "",
            others};

  const Row& best = *fastest[0];
  std::vector<std::string> names;
  names.reserve(fastest.size());
  for (const Row* row : fastest) names.push_back(backend_label(*row));
  const Row* const second = runner_up(one_case, best);
  Cell lead(fastest.size() > 1 ? "a tie" : "", Tone::faint);
  if (fastest.size() == 1 && second != nullptr) {
    const double ratio = second->timing->mean_ms / best.timing->mean_ms;
    lead = {fmt::format("{}× {}", format_figure(ratio), shorten(second->backend, 20)), Tone::plain, ratio};
  }
  const auto error = best.deviation ? best.deviation->max_abs : std::nullopt;
  return {
      case_label(best),
      {join(names, " = "), Tone::good},
      {format_mean_and_std(*best.timing, unit_for(best.timing->mean_ms)), Tone::plain, best.timing->mean_ms},
      lead,
      {best.tflops ? format_value(*best.tflops, Unit::tflops) : "", Tone::plain, best.tflops},
      {format_error(error), best.approximate == true ? Tone::warning : Tone::plain, error},
      error_cell(figure_named("gradient_max_abs").of(best)),
      others};
}

/// A tile for each backend that won a case, in its colour in the charts.
std::string winner_tiles(const Results& results, std::size_t cases, const charts::ChartData& data) {
  std::string html;
  for (const auto& [backend, wins] : count_wins(results.rows)) {
    const auto series = std::ranges::find(data.series, backend, &charts::Series::backend);
    html += fmt::format(R"(<div class="tile" style="--colour:{};--share:{:.1f}%">{}{}</div>)",
                        series == data.series.end() ? "#9aa5b4" : series->colour, 100.0 * wins / cases,
                        html_element("b", backend.empty() ? "A tie" : backend),
                        html_element("span", fmt::format("{}in {} of {}", backend.empty() ? "" : "fastest ",
                                                         wins, count_of(cases, "case"))));
  }
  return html.empty() ? html_element("p", "No correct row has a time.", "lead")
                      : R"(<div class="tiles">)" + html + "</div>\n";
}

std::string answer_section(const Results& results, const charts::ChartData& data) {
  Table table{{{"case"},
               {"fastest"},
               {"mean ± std", Align::right},
               {"lead", Align::right},
               {"throughput", Align::right},
               {"max error", Align::right},
               {"gradient error", Align::right},
               {"others"}}};
  for (const auto one_case : split_into_cases(results.rows)) table.add(answer_for(one_case));
  remove_empty_columns(table);
  const std::string sole_winner = table.rows.size() == 1 ? describe_winner(results.rows) : "";
  std::string html = sole_winner.empty() ? winner_tiles(results, table.rows.size(), data)
                                         : html_element("p", sole_winner + ".", "lead");
  if (!results.rows.empty())
    html +=
        html_element("p", fmt::format("{}, {}: {}.", count_of(table.rows.size(), "case"),
                                      count_of(results.rows.size(), "row"), count_statuses(results.rows)));
  if (!results.complete)
    html += html_element("p", "This run did not finish, so rows may be missing.", "notice");
  return html + html_table(table);
}

std::string totals_section(const Results& results) {
  const Totals totals = add_up(results.rows);
  const std::string baseline = usual_baseline(backends_in_config(results));
  if (!is_of_a_model(results) || totals.cases == 0 || !cache_tables(results).empty()) return "";
  return html_element("p", join(advice_from(results, totals, baseline), " "), "lead") +
         html_table(totals_table(results.rows, totals, baseline));
}

std::string charts_section(const charts::ChartData& data) {
  using charts::find_metric;
  if (data.cases.empty()) return "";
  const CaseField* const swept = charts::choose_swept_field(data, 2.5);
  std::string html;
  for (const char* name : {"time", "throughput", "memory"}) {
    const charts::Metric& metric = *find_metric(name);
    if (!has_values(data, metric)) continue;
    html += html_chart(swept != nullptr ? sweep_chart(data, *swept, metric) : bar_chart(data, metric));
  }
  if (has_values(data, *find_metric("fraction_of_roofline"))) html += html_chart(roofline_chart(data));
  return html;
}

std::string deviation_table(const Results& results) {
  const std::vector<std::pair<std::string, std::string>> errors{{"max", "max_abs"},
                                                                {"mean", "mean_abs"},
                                                                {"rmse", "rmse"},
                                                                {"relative", "relative_l2"},
                                                                {"× plain", "error_ratio"},
                                                                {"total rmse", "total_rmse"},
                                                                {"total relative", "total_relative_l2"},
                                                                {"LSE max", "lse_max_abs"},
                                                                {"gradient max", "gradient_max_abs"},
                                                                {"dq rmse", "dq_rmse"},
                                                                {"dk rmse", "dk_rmse"},
                                                                {"dv rmse", "dv_rmse"}};
  Table table{{{"case"}, {"backend"}, {"status"}}};
  for (const auto& [heading, name] : errors) table.columns.push_back({heading, Align::right});
  for (const char* heading : {"non-finite", "rows checked"}) table.columns.push_back({heading, Align::right});
  for (const Row& row : results.rows) {
    if (!row.deviation) continue;
    std::vector<Cell> cells{
        case_label(row), backend_label(row), {status_label(row.status), tone_of(row.status)}};
    for (const auto& [heading, name] : errors) {
      const Figure& figure = figure_named(name);
      const std::optional<double> value = figure.of(row);
      cells.emplace_back(value ? format_value(*value, figure.unit) : "", Tone::plain, value);
    }
    double non_finite = 0;
    for (const JudgedTensor& tensor : judged_tensors()) {
      const Deviation* const deviation = tensor.of(row);
      if (deviation != nullptr && tensor.prefix != std::string_view("total_"))
        non_finite += static_cast<double>(deviation->non_finite);
    }
    cells.emplace_back(format_value(non_finite, Unit::count), non_finite > 0 ? Tone::bad : Tone::plain,
                       non_finite);
    const std::int64_t seen = std::max(row.deviation->rows_checked, row.deviation->rows_screened);
    cells.emplace_back(fmt::format("{} of {}", seen, row.deviation->rows_total), Tone::plain, seen);
    table.add(std::move(cells));
  }
  remove_empty_columns(table);
  return html_table(table);
}

std::string caches_section(const Runs& runs, const charts::ChartData& data) {
  const std::string tables = for_each_run(runs, [](const Results& results) {
    std::string html;
    for (const auto& [title, table] : cache_tables(results))
      html += html_element("p", title) + html_table(table);
    return html;
  });
  if (tables.empty()) return "";
  return html_element("p", cache_tables_note) + tables +
         (charts::compares_caches(data) ? html_chart(charts::cache_chart(data)) : "");
}

std::string accuracy_section(const Runs& runs, const charts::ChartData& data) {
  const std::string tables = for_each_run(runs, deviation_table);
  if (tables.empty()) return "";
  const charts::Metric& time = *charts::find_metric("time");
  const charts::Metric& rmse = *charts::find_metric("rmse");
  return html_element("p",
                      "Errors are from the float64 reference. “× plain” is the error as a multiple of what "
                      "plain arithmetic in the case's dtype makes.") +
         (has_values(data, time) && has_values(data, rmse) ? html_chart(scatter_chart(data, time, rmse))
                                                           : "") +
         tables;
}

std::string environment_section(const Runs& runs) {
  std::vector<Settings> columns;
  Table table{{{"setting"}}};
  std::set<std::string> names;
  const auto add = [&](const std::string& title, Settings settings) {
    for (const auto& [name, value] : settings) names.insert(name);
    table.columns.push_back({title});
    columns.push_back(std::move(settings));
  };
  for (const NamedResults& run : runs) {
    Settings settings = settings_of(run.results.environment);
    for (const auto& [name, value] : settings_of(run.results)) settings["config." + name] = value;
    for (const Row& row : run.results.rows) {
      if (row.implementation) settings.try_emplace("backend " + row.backend, *row.implementation);
    }
    add(run.label, std::move(settings));
  }
  for (const std::string& name : names) {
    const bool differs = std::ranges::any_of(
        columns, [&](const Settings& column) { return setting(column, name) != setting(columns[0], name); });
    table.add({{name, Tone::faint}});
    for (const Settings& column : columns)
      table.rows.back().emplace_back(setting(column, name), differs ? Tone::warning : Tone::plain);
  }
  return html_table(table);
}

/// Each shard of a merged run, by what sets it apart.
std::string shard_table(const Results& results) {
  const Settings common = settings_of(results.environment);
  Table table{{{"shard", Align::right}, {"its own environment"}}};
  for (const Environment& shard : results.shards) {
    std::vector<std::string> own;
    for (const auto& [name, value] : settings_of(shard)) {
      if (setting(common, name) != value) own.push_back(fmt::format("{}: {}", name, value));
    }
    table.add({{std::to_string(table.rows.size()), Tone::faint, table.rows.size()}, join(own, "; ")});
  }
  return html_table(table);
}

}  // namespace

std::string html_report(const Runs& runs, const CompareOptions& options, const std::string& title) {
  charts::ChartData data = charts::arrange(runs);
  data.conditions.clear();
  std::string cut;
  if (data.cases.size() > most_charted_cases) {
    cut = html_element(
        "p",
        fmt::format(
            "The charts show the first {} of {} cases. The tables have all, and so does `sdpa-bench plot`.",
            most_charted_cases, data.cases.size()),
        "notice");
    data.cases.resize(most_charted_cases);
  }
  std::vector<std::string> subtitles;
  for (const NamedResults& run : runs) {
    std::vector<std::string> parts = conditions_of(run.results);
    for (const char* name : {"label", "date"})
      parts.push_back(setting(run.results.environment.details, name));
    std::erase(parts, "");
    subtitles.push_back((runs.size() > 1 ? run.label + ": " : "") + join(parts, " · "));
  }

  const std::string rows =
      for_each_run(runs, [](const Results& results) { return html_table(row_table(results.rows)); });
  const std::string filter =
      R"(<input type="search" placeholder="Filter, such as: flash float16" aria-label="Filter the rows">)";
  return html_page(
      title.empty() ? title_of(runs[0].results) : title, subtitles,
      {{"totals", "The whole model", for_each_run(runs, totals_section)},
       {"caches", "Types of cache", caches_section(runs, data)},
       {"answer", "Fastest correct backend",
        for_each_run(runs, [&](const Results& results) { return answer_section(results, data); })},
       {"comparison", "Comparison", runs.size() == 2 ? comparison_section(runs[0], runs[1], options) : ""},
       {"charts", "Charts", cut + charts_section(data)},
       {"distributions", "Timing distributions", has_samples(data) ? html_chart(samples_chart(data)) : ""},
       {"accuracy", "Deviation", accuracy_section(runs, data)},
       {"rows", "All rows",
        rows.empty() ? "" : html_element("p", "Click a column's title to sort by it.") + filter + rows},
       {"environment", "Environment", environment_section(runs) + for_each_run(runs, shard_table)}});
}

}  // namespace sdpa
