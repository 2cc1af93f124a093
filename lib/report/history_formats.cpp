#include "report/history_formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "report/comparison_formats.hpp"
#include "report/markup.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/statistics/statistics.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

using History = std::vector<NamedResults>;

std::string detail_of(const NamedResults& run, const std::string& name) {
  return setting(run.results.environment.details, name);
}

std::optional<double> median_time(const Row& row) {
  return is_timed(row) ? std::optional(row.timing->median_ms) : std::nullopt;
}

/// At most 30 marks, each the median of its runs. It spans 20% or more, so that noise looks like noise.
std::string sparkline(const Trend& trend) {
  constexpr std::array marks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<std::vector<double>> groups(std::min<std::size_t>(trend.points.size(), 30));
  for (std::size_t i = 0; i < trend.points.size(); ++i) {
    if (const auto time = median_time(*trend.points[i].row))
      groups[i * groups.size() / trend.points.size()].push_back(log_time(*time));
  }
  double low = INFINITY;
  double high = -INFINITY;
  for (std::vector<double>& group : groups) {
    if (group.empty()) continue;
    group = {median_of(group)};
    low = std::min(low, group[0]);
    high = std::max(high, group[0]);
  }
  std::string line;
  for (const std::vector<double>& group : groups)
    line += group.empty()
                ? "·"
                : marks.at(static_cast<std::size_t>(7.99 * (group[0] - low) / std::max(high - low, 0.2)));
  return line;
}

std::string place_of_run(const History& runs, std::size_t run) {
  const std::string commit = detail_of(runs[run], "git_commit");
  return fmt::format(
      "at run {}, {}{}", run + 1, run_name(runs[run]),
      commit.empty() ? "" : " (" + commit.substr(0, 10) + (commit.ends_with("-dirty") ? "-dirty)" : ")"));
}

std::vector<Cell> changes_in(const History& runs, const Trend& trend) {
  std::vector<Cell> cells;
  cells.reserve(trend.steps.size());
  for (const TrendStep& step : trend.steps) {
    cells.emplace_back(
        fmt::format("{} {}: {} → {}{}", format_change(step.after_ms / step.before_ms),
                    place_of_run(runs, step.run), format_time(step.before_ms), format_time(step.after_ms),
                    step.is_the_machine ? "; the machine's own speed changed too" : ""),
        step.is_the_machine ? Tone::faint : (step.after_ms > step.before_ms ? Tone::bad : Tone::good));
  }
  const Status last = trend.points.back().row->status;
  auto since = trend.points.end();
  while (since != trend.points.begin() && std::prev(since)->row->status == last) --since;
  if (last != Status::ok)
    cells.emplace_back(fmt::format("{}, starting {}", status_label(last), place_of_run(runs, since->run)),
                       tone_of(last));
  return cells;
}

std::string title_of_trend(const Trend& trend) {
  return case_label(trend.first()) + (trend.conditions.empty() ? "" : " · " + trend.conditions);
}

std::vector<Cell> figures_of_trend(const Trend& trend) {
  return {trend.first().backend, std::to_string(trend.points.size()), format_time(median_time(trend.first())),
          format_time(median_time(*trend.points.back().row)), sparkline(trend)};
}

std::string summary_of_history(const History& runs, const std::vector<Trend>& trends) {
  const auto moved = std::ranges::count_if(trends, [](const Trend& trend) {
    return std::ranges::count(trend.steps, false, &TrendStep::is_the_machine) > 0;
  });
  return fmt::format("{}, {}: {}", count_of(runs.size(), "run"), count_of(trends.size(), "row"),
                     runs.size() < 4 ? "too few to find a step; `compare` judges two"
                                     : (moved == 0 ? "none moved" : fmt::format("{} moved", moved)));
}

Table trend_columns() {
  return {{{"backend"},
           {"runs", Align::right, 0, 2},
           {"first", Align::right, 0, 1},
           {"last", Align::right},
           {"median time"}}};
}

std::string history_as_table(const History& runs, const std::vector<Trend>& trends, TerminalStyle style) {
  Table table = trend_columns();
  std::string title;
  for (const Trend& trend : trends) {
    if (std::exchange(title, title_of_trend(trend)) != title_of_trend(trend))
      table.add({{title, Tone::strong}});
    table.add(figures_of_trend(trend));
    for (const Cell& change : changes_in(runs, trend)) table.add({"", change});
  }
  return render_table(table, style) + '\n' + paragraph(summary_of_history(runs, trends), Tone::strong, style);
}

std::string history_as_markdown(const History& runs, const std::vector<Trend>& trends) {
  Table table = trend_columns();
  table.columns.insert(table.columns.begin(), {"case"});
  table.columns.push_back({"moved"});
  for (const Trend& trend : trends) {
    std::vector<Cell> cells = figures_of_trend(trend);
    cells.insert(cells.begin(), title_of_trend(trend));
    std::vector<std::string> changes;
    for (const Cell& change : changes_in(runs, trend)) changes.push_back(change.text);
    cells.emplace_back(join(changes, "; "));
    table.add(std::move(cells));
  }
  return fmt::format("### {}\n\n{}", summary_of_history(runs, trends), markdown_table(table));
}

std::string history_as_json(const History& runs, const std::vector<Trend>& trends) {
  const auto describe_run = [&](std::size_t run) {
    Json described{{"run", run + 1}, {"name", runs[run].label}};
    for (const char* name : {"label", "git_commit", "date"})
      described[name] = detail_of(runs[run], name).empty() ? Json() : Json(detail_of(runs[run], name));
    return described;
  };
  Json root{{"runs", Json::array()}, {"rows", Json::array()}};
  for (std::size_t run = 0; run < runs.size(); ++run) root["runs"].push_back(describe_run(run));
  for (const Trend& trend : trends) {
    Json row{{"id", trend.first().id},           {"name", trend.first().item.name},
             {"backend", trend.first().backend}, {"conditions", trend.conditions},
             {"points", Json::array()},          {"steps", Json::array()},
             {"machine_steps", Json::array()}};
    for (const auto& [run, point] : trend.points) {
      row["points"].push_back({{"run", run + 1},
                               {"status", name_of(point->status)},
                               {"median_ms", is_timed(*point) ? Json(point->timing->median_ms) : Json()}});
    }
    for (const TrendStep& step : trend.steps) {
      row[step.is_the_machine ? "machine_steps" : "steps"]
          .emplace_back(describe_run(step.run))
          .update({{"before_ms", step.before_ms},
                   {"after_ms", step.after_ms},
                   {"ratio", step.after_ms / step.before_ms}});
    }
    root["rows"].push_back(std::move(row));
  }
  return dump_json(root, 2) + '\n';
}

}  // namespace

std::string run_name(const NamedResults& run) {
  const std::string label = detail_of(run, "label");
  return label.empty() ? run.label : label;
}

std::string render_history(const History& runs, const std::vector<Trend>& trends, HistoryFormat format,
                           TerminalStyle style) {
  if (format == HistoryFormat::json) return history_as_json(runs, trends);
  return format == HistoryFormat::markdown ? history_as_markdown(runs, trends)
                                           : history_as_table(runs, trends, style);
}

}  // namespace sdpa
