#include "report/comparison_formats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/json_formats.hpp"
#include "report/markup.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

const std::string legend = "Times are medians.";

struct Look {
  const char* word;
  const char* sign;
  Tone tone;
};

Look look_of(Outcome outcome) {
  if (outcome == Outcome::undecided) return {"Undecided", "⚠️", Tone::warning};
  return outcome == Outcome::pass ? Look{"Passed", "✅", Tone::good} : Look{"Failed", "❌", Tone::bad};
}

std::vector<Column> figure_columns() {
  return {{"backend"},
          {"base", Align::right, 0, 1},
          {"new", Align::right, 0, 1},
          {"change", Align::right},
          {"95% interval", Align::right, 0, 2},
          {"verdict"}};
}

std::vector<Cell> figure_cells(const ComparedRow& row) {
  const Finding& finding = row.finding;
  const Tone tone = tone_of(finding.verdict);
  return {row.backend,
          {format_time(row.base_ms), Tone::plain, row.base_ms},
          {format_time(row.new_ms), Tone::plain, row.new_ms},
          {format_change(finding.ratio), tone, finding.ratio},
          {format_interval(finding), Tone::plain, finding.ratio},
          {verdict_label(finding.verdict), tone}};
}

std::string as_table(const Comparison& comparison, TerminalStyle style) {
  Table table{figure_columns()};
  for (const ComparedRow& row : comparison.rows) {
    const ComparedRow* const previous = &row == comparison.rows.data() ? nullptr : &row - 1;
    if (previous == nullptr || previous->id != row.id || previous->name != row.name)
      table.add({{case_label(row.name, row.id), Tone::strong}});
    table.add(figure_cells(row));
    if (!row.finding.note.empty()) table.add({"", {row.finding.note, Tone::faint}});
  }
  return paragraph(fmt::format("{} → {}", comparison.base_label, comparison.new_label), Tone::strong, style) +
         '\n' + render_table(table, style) + '\n' + paragraph(legend, Tone::faint, style) +
         paragraph(describe_outcome(comparison), look_of(comparison.outcome()).tone, style);
}

/// Failures come first, and unchanged rows are folded away. GitHub takes 65,536 characters in a comment.
std::string as_markdown(const Comparison& comparison) {
  constexpr std::size_t most_rows = 100;
  const auto table_of = [&](std::span<const ComparedRow> rows) {
    Table table = comparison_table(rows.first(std::min(rows.size(), most_rows)));
    for (auto& row : table.rows) {
      for (Cell& cell : row) cell.text = shorten(cell.text, 120);
    }
    return markdown_table(table) +
           (rows.size() > most_rows
                ? fmt::format("\n{} more are in the JSON format.\n", rows.size() - most_rows)
                : "");
  };
  std::vector<ComparedRow> changed;
  std::vector<ComparedRow> unchanged;
  for (const ComparedRow& row : comparison.rows)
    (row.finding.verdict == Verdict::same ? unchanged : changed).push_back(row);
  std::ranges::stable_partition(changed,
                                [](const ComparedRow& row) { return fails(row.finding.verdict, false); });

  std::string text = fmt::format("### {} {}\n\nBase: {}. New: {}. {}\n", look_of(comparison.outcome()).sign,
                                 describe_outcome(comparison), escape_markdown(comparison.base_label),
                                 escape_markdown(comparison.new_label), legend);
  for (const std::string& warning : comparison.warnings)
    text += "\n> Warning: " + escape_markdown(warning) + '\n';
  if (!changed.empty()) text += '\n' + table_of(changed);
  if (!unchanged.empty()) {
    text += fmt::format("\n<details><summary>{} unchanged</summary>\n\n{}\n</details>\n",
                        count_of(unchanged.size(), "row"), table_of(unchanged));
  }
  return text;
}

std::string as_junit(const Comparison& comparison) {
  std::string cases;
  std::size_t failures = 0;
  std::size_t skipped = 0;
  for (const ComparedRow& row : comparison.rows) {
    const Finding& finding = row.finding;
    std::string message = verdict_label(finding.verdict);
    if (finding.ratio)
      message +=
          fmt::format(": {} (95% interval {})", format_change(finding.ratio), format_interval(finding));
    if (!finding.note.empty()) message += "; " + finding.note;
    std::string body = fmt::format("<system-out>{}</system-out>", escape_xml(message));
    if (fails(finding.verdict, comparison.strict)) {
      ++failures;
      body = fmt::format(R"(<failure type="{0}" message="{1}">{1}</failure>)", name_of(finding.verdict),
                         escape_xml(message));
    } else if (finding.verdict == Verdict::inconclusive || !row.ran_on_both) {
      ++skipped;
      body = fmt::format(R"(<skipped message="{}"/>)", escape_xml(message));
    }
    const std::string time = row.new_ms ? fmt::format(R"( time="{:.9f}")", *row.new_ms / 1000) : "";
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\"{}>{}</testcase>\n",
                         escape_xml(row.backend), escape_xml(case_label(row.name, row.id)), time, body);
  }
  std::size_t tests = comparison.rows.size();
  if (failures == 0 && comparison.outcome() != Outcome::pass) {
    ++tests;
    ++failures;
    cases += fmt::format(
        "    <testcase classname=\"sdpa-bench\" name=\"the gate passes\"><failure "
        "message=\"{}\"/></testcase>\n",
        describe_outcome(comparison));
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="sdpa-bench" tests="{}" failures="{}" errors="0" skipped="{}">
{}  </testsuite>
</testsuites>
)",
                     tests, failures, skipped, cases);
}

}  // namespace

const std::vector<std::string>& comparison_format_names() {
  static const std::vector<std::string> names{"table", "json", "markdown", "junit"};
  return names;
}

std::string render_comparison(const Comparison& comparison, ComparisonFormat format, TerminalStyle style) {
  switch (format) {
    case ComparisonFormat::json:
      return comparison_to_json(comparison);
    case ComparisonFormat::markdown:
      return as_markdown(comparison);
    case ComparisonFormat::junit:
      return as_junit(comparison);
    case ComparisonFormat::table:
      break;
  }
  return as_table(comparison, style);
}

Table comparison_table(std::span<const ComparedRow> rows) {
  Table table{figure_columns()};
  table.columns.insert(table.columns.begin(), {"case"});
  table.columns.push_back({"note"});
  for (const ComparedRow& row : rows) {
    std::vector<Cell> cells = figure_cells(row);
    cells.insert(cells.begin(), case_label(row.name, row.id));
    cells.emplace_back(row.finding.note, Tone::faint);
    table.add(std::move(cells));
  }
  remove_empty_columns(table);
  return table;
}

std::string describe_outcome(const Comparison& comparison) {
  using enum Verdict;
  std::vector<std::string> parts;
  if (!comparison.compared_any()) parts.emplace_back("no row ran on both sides");
  for (const Verdict verdict : {slower, less_accurate, broken, missing, inconclusive, faster, same, added}) {
    if (const std::size_t count = comparison.count(verdict); count > 0)
      parts.push_back(fmt::format("{} {}", count, verdict_label(verdict)));
  }
  const Outcome outcome = comparison.outcome();
  const bool is_undecided = outcome == Outcome::undecided;
  const std::size_t suspects = comparison.count_suspects();
  return fmt::format(
      "{}: {} (threshold {:g}%){}",
      is_undecided && comparison.decided_nothing() ? "Nothing was decided" : look_of(outcome).word,
      join(parts, ", "), 100 * comparison.threshold,
      is_undecided && suspects > 0
          ? fmt::format("; {} may be {} times slower or more", count_of(suspects, "row"), overwhelming_ratio)
          : "");
}

std::string format_change(std::optional<double> ratio) {
  if (!ratio) return not_measured;
  if (*ratio >= 1000) return "over 1000×";
  return *ratio >= 10 ? format_figure(*ratio) + "×" : fmt::format("{:+.1f}%", 100 * (*ratio - 1));
}

std::string format_interval(const Finding& finding) {
  if (!finding.ci95) return not_measured;
  return fmt::format("{} to {}", format_change((*finding.ci95)[0]), format_change((*finding.ci95)[1]));
}

std::string verdict_label(Verdict verdict) {
  return verdict == Verdict::less_accurate ? "less accurate" : name_of(verdict);
}

Tone tone_of(Verdict verdict) {
  if (fails(verdict, false)) return Tone::bad;
  if (verdict == Verdict::inconclusive) return Tone::warning;
  return verdict == Verdict::faster ? Tone::good : Tone::plain;
}

}  // namespace sdpa
