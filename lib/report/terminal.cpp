#include "report/terminal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "report/cache_tables.hpp"
#include "report/figure_columns.hpp"
#include "report/table.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

std::string bar(double share) {
  constexpr int longest = 14;
  std::string text;
  for (auto length = std::max(1L, std::lround(share * longest)); length > 0; --length) text += "━";
  return text;
}

/// A terminal is narrow.
std::string abbreviated(std::string heading) {
  if (heading.ends_with(" error")) heading.resize(heading.size() - 2);
  return heading.starts_with("gradient") ? heading.erase(4, 4) : heading;
}

/// Those that some row has.
std::vector<ShownFigure> terminal_figures(std::span<const Row> rows, const std::string& baseline) {
  double least_ms = INFINITY;
  double most_ms = 0;
  for (const Row& row : rows) {
    if (row.timing) least_ms = std::min(least_ms, row.timing->mean_ms);
    if (is_timed(row)) most_ms = std::max(most_ms, row.timing->mean_ms);
  }
  std::vector<ShownFigure> figures = shown_figures(rows, baseline, true);
  figures.push_back({{"", Align::left, 0, 7}, true, [=](const Row& row) -> Cell {
                       return is_timed(row) && most_ms > least_ms ? bar(row.timing->mean_ms / most_ms) : "";
                     }});
  std::erase_if(figures, [&](const ShownFigure& figure) {
    return !figure.is_in_terminal ||
           std::ranges::all_of(rows, [&](const Row& row) { return figure.cell(row).text.empty(); });
  });
  for (ShownFigure& figure : figures) figure.column.title = abbreviated(figure.column.title);
  return figures;
}

Table table_of(std::span<const Row> rows, const std::string& baseline) {
  const std::vector<ShownFigure> figures = terminal_figures(rows, baseline);
  Table table{{{figures.empty() ? "" : "backend", Align::left, 9}}};
  for (const ShownFigure& figure : figures) table.columns.push_back(figure.column);
  if (figures.empty()) table.columns.resize(2);

  const auto fastest = fastest_rows(rows);
  for (const Row& row : rows) {
    const bool wins = rows.size() > 1 && std::ranges::count(fastest, &row) > 0;
    const Tone tone = wins ? Tone::good : tone_of(row.status);
    Cell name(backend_label(row), tone);
    if (!figures.empty() && (row.status == Status::ok || row.timing || row.deviation)) {
      std::vector<Cell> cells{std::exchange(name, {})};
      for (const ShownFigure& figure : figures) {
        const std::string text = figure.cell(row).text;
        const bool is_bar = figure.column.title.empty();
        const Tone plain = is_bar ? Tone::faint : Tone::plain;
        cells.emplace_back(text.empty() && !is_bar ? not_measured : text,
                           wins && (is_bar || cells.size() == 1) ? tone : plain);
      }
      table.add(std::move(cells));
    }
    if (row.status != Status::ok || figures.empty()) {
      const std::string reasons = join(row.reasons, "\n");
      table.add({name, {status_label(row.status) + (reasons.empty() ? "" : ": " + reasons), tone}});
    }
    if (const std::string caveats = caveats_of(row); !caveats.empty()) table.add({"", caveats});
    if (row.deterministic == false)
      table.add({"", {"not deterministic: its bits change from call to call", Tone::faint}});
    for (const std::string& warning : row.warnings) table.add({"", {"warning: " + warning, Tone::warning}});
  }
  return table;
}

}  // namespace

std::string render_heading(const Results& results, TerminalStyle style) {
  return paragraph(title_of(results), Tone::strong, style) +
         paragraph(join(conditions_of(results), " · "), Tone::faint, style);
}

std::string render_case(std::span<const Row> rows, const std::string& baseline, TerminalStyle style) {
  if (rows.empty()) return "";
  std::string text = '\n' + paragraph(case_label(rows[0]), Tone::strong, style) +
                     render_table(table_of(rows, baseline), style, 2);
  if (const std::string winner = describe_winner(rows); rows.size() > 1 && !winner.empty()) {
    text += paragraph("→ " + winner, Tone::plain, style, 2);
  }
  for (const std::string& best : describe_best_parameters(rows))
    text += paragraph("→ " + best, Tone::plain, style, 2);
  return text;
}

std::string render_totals(const Results& results, const std::string& baseline, TerminalStyle style) {
  const Totals totals = add_up(results.rows);
  if (totals.cases == 0) return "";
  std::string text = '\n' + paragraph("Time for a call, and in all", Tone::strong, style) +
                     render_table(totals_table(results.rows, totals, baseline), style, 2);
  for (const std::string& sentence : advice_from(results, totals, baseline))
    text += paragraph("→ " + sentence, Tone::plain, style, 2);
  return text;
}

std::string render_caches(const Results& results, TerminalStyle style) {
  std::string text;
  for (const auto& [title, table] : cache_tables(results))
    text += '\n' + paragraph(title, Tone::strong, style) + render_table(table, style, 2);
  if (text.empty()) return text;
  text += paragraph(cache_tables_note, Tone::faint, style, 2);
  if (setting(settings_of(results), "program").empty()) return text;
  return text + paragraph(
                    "→ See what that does to the model's output: sdpa-bench try --kv-dtype q8_0,q4_0 "
                    "--kv-rotation -- COMMAND",
                    Tone::plain, style, 2);
}

std::string render_summary(const Results& results, TerminalStyle style) {
  const auto& rows = results.rows;
  if (rows.empty()) return '\n' + paragraph("No row finished.", Tone::warning, style);
  const std::size_t cases = split_into_cases(rows).size();
  std::string text = '\n' + paragraph(fmt::format("{}, {}: {}", count_of(cases, "case"),
                                                  count_of(rows.size(), "row"), count_statuses(rows)),
                                      Tone::strong, style);
  if (const std::string winners = count_winners(rows); !winners.empty() && cases > 1 && rows.size() > cases) {
    text += paragraph("Fastest correct backend: " + winners, Tone::plain, style);
  }

  // In a long sweep the failures have scrolled away by now.
  constexpr std::size_t most_listed = 10;
  std::size_t failures = 0;
  for (const Row& row : rows) {
    if (!is_failure(row.status) || ++failures > most_listed) continue;
    text += paragraph(fmt::format("{}: {} on {}", status_label(row.status), row.backend, case_label(row)),
                      Tone::bad, style, 2);
  }
  if (failures > most_listed)
    text += paragraph(fmt::format("and {} more", failures - most_listed), Tone::bad, style, 2);
  return text;
}

}  // namespace sdpa
