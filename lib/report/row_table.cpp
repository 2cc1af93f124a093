#include "report/row_table.hpp"

#include <algorithm>
#include <set>

#include "report/figure_columns.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

std::string notes_of(const Row& row) {
  std::vector<std::string> notes = row.reasons;
  if (const std::string caveats = caveats_of(row); !caveats.empty()) notes.push_back(caveats);
  if (row.deterministic == false) notes.emplace_back("not deterministic");
  notes.insert(notes.end(), row.warnings.begin(), row.warnings.end());
  return join(notes, "; ");
}

}  // namespace

std::string baseline_of(std::span<const Row> rows) {
  std::set<std::string> backends;
  for (const Row& row : rows) backends.insert(row.backend);
  return usual_baseline({backends.begin(), backends.end()});
}

Table row_table(std::span<const Row> rows) {
  const std::string baseline = baseline_of(rows);
  Table table{{{"case"}, {"backend"}, {"status"}}};
  for (const ShownFigure& figure : shown_figures(rows.first(rows.empty() ? 0 : 1), baseline, false))
    table.columns.push_back({figure.column.title, Align::right});
  table.columns.push_back({"notes"});
  for (const auto one_case : split_into_cases(rows)) {
    const auto fastest = fastest_rows(one_case);
    const std::vector<ShownFigure> figures = shown_figures(one_case, baseline, false);
    for (const Row& row : one_case) {
      const Tone tone = std::ranges::count(fastest, &row) > 0 ? Tone::good : Tone::plain;
      std::vector<Cell> cells{
          case_label(row), {backend_label(row), tone}, {status_label(row.status), tone_of(row.status)}};
      for (const ShownFigure& figure : figures) cells.push_back(figure.cell(row));
      cells[3].tone = tone;
      cells.emplace_back(notes_of(row), Tone::faint);
      table.add(std::move(cells));
    }
  }
  remove_empty_columns(table);
  return table;
}

}  // namespace sdpa
