#include "report/json_formats.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/statistics/statistics.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// Both tools follow a benchmark by its name, and compare.py prints it to a terminal.
std::string benchmark_name(const Row& row) {
  return printable(
      fmt::format("{}/{}{}", row.backend, row.item.name.empty() ? "" : row.item.name + "/", row.id));
}

/// A name of its own, so that no tool takes the entry for a time of the row.
std::string failure_name(const Row& row) { return benchmark_name(row) + "_failed"; }

std::string failure_text(const Row& row) {
  return printable(name_of(row.status) + ": " + join(row.reasons, "; "));
}

/// As Google Benchmark writes an error. compare.py needs the times.
Json gbench_failure(const Row& row, std::size_t family) {
  return {{"name", failure_name(row)},
          {"family_index", family},
          {"per_family_instance_index", 0},
          {"run_name", benchmark_name(row)},
          {"run_type", "iteration"},
          {"repetitions", 1},
          {"repetition_index", 0},
          {"threads", 1},
          {"error_occurred", true},
          {"error_message", failure_text(row)},
          {"iterations", 0},
          {"real_time", 0.0},
          {"cpu_time", 0.0},
          {"time_unit", "us"}};
}

void add_gbench_entries(const Row& row, std::size_t family, Json& entries) {
  const Timing& timing = *row.timing;
  const std::string name = benchmark_name(row);
  const std::size_t repetitions = std::max<std::size_t>(timing.samples_ms.size(), 1);
  const auto add = [&](const std::string& aggregate, std::size_t iterations, double milliseconds) -> Json& {
    // compare.py needs a cpu_time. We take only the time on the device's clock, so that stands for both.
    entries.push_back({{"name", aggregate.empty() ? name : name + "_" + aggregate},
                       {"family_index", family},
                       {"per_family_instance_index", 0},
                       {"run_name", name},
                       {"run_type", aggregate.empty() ? "iteration" : "aggregate"},
                       {"repetitions", repetitions},
                       {"threads", 1},
                       {"iterations", iterations},
                       {"real_time", milliseconds * 1e3},
                       {"cpu_time", milliseconds * 1e3},
                       {"time_unit", "us"}});
    if (!aggregate.empty())
      entries.back().update({{"aggregate_name", aggregate}, {"aggregate_unit", "time"}});
    return entries.back();
  };

  if (timing.samples_ms.empty()) add("", 1, timing.mean_ms)["repetition_index"] = 0;
  std::vector<double> means;
  for (const auto& repetition : timing.samples_ms) {
    means.push_back(mean_of(repetition));
    add("", repetition.size(), means.back())["repetition_index"] = means.size() - 1;
  }
  if (means.size() < 2) return;
  add("mean", repetitions, mean_of(means));
  add("median", repetitions, median_of(means));
  add("stddev", repetitions, std::sqrt(variance_of(means)));
}

}  // namespace

std::string comparison_to_json(const Comparison& comparison) {
  Json rows = Json::array();
  for (const ComparedRow& row : comparison.rows) {
    rows.push_back({{"id", row.id},
                    {"name", row.name},
                    {"backend", row.backend},
                    {"base_ms", or_null(row.base_ms)},
                    {"new_ms", or_null(row.new_ms)},
                    {"ratio", or_null(row.finding.ratio)},
                    {"ci95", or_null(row.finding.ci95)},
                    {"verdict", name_of(row.finding.verdict)},
                    {"note", row.finding.note}});
    if (!row.finding.round_ratios.empty()) rows.back()["round_ratios"] = row.finding.round_ratios;
  }
  const Json root{{"verdict", name_of(comparison.outcome())},
                  {"decided", comparison.outcome() != Outcome::undecided},
                  {"base", comparison.base_label},
                  {"new", comparison.new_label},
                  {"threshold", comparison.threshold},
                  {"warnings", comparison.warnings},
                  {"rows", std::move(rows)}};
  return dump_json(root, 2) + '\n';
}

std::string results_to_gbench(const Results& results) {
  Json context{{"executable", "sdpa-bench"}, {"json_schema_version", 1}};
  // Merged parts may have had different counts.
  if (results.environment.threads > 0) context["num_cpus"] = results.environment.threads;
  for (const auto& [name, value] : settings_of(results.environment)) context.emplace(name, value);
  Json entries = Json::array();
  std::size_t family = 0;
  for (const Row& row : results.rows) {
    if (is_timed(row)) add_gbench_entries(row, family++, entries);
    if (is_failure(row.status)) entries.push_back(gbench_failure(row, family++));
  }
  return dump_json({{"context", std::move(context)}, {"benchmarks", std::move(entries)}}, 2) + '\n';
}

std::string results_to_github_action(const Results& results) {
  const std::string conditions = join(conditions_of(results), ", ");
  Json entries = Json::array();
  for (const Row& row : results.rows) {
    if (is_failure(row.status)) {
      entries.push_back(
          {{"name", failure_name(row)}, {"unit", "failures"}, {"value", 1}, {"extra", failure_text(row)}});
    }
    if (!is_timed(row)) continue;
    Json entry{{"name", benchmark_name(row)}, {"unit", "ms"}, {"value", row.timing->mean_ms}};
    if (row.timing->std_ms) entry["range"] = "± " + format_figure(*row.timing->std_ms);
    entry["extra"] = printable(fmt::format("{}{}{}", row.implementation.value_or(row.backend),
                                           conditions.empty() ? "" : " on ", conditions));
    entries.push_back(std::move(entry));
  }
  return dump_json(entries, 2) + '\n';
}

}  // namespace sdpa
