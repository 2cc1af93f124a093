#include "report/row_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"

namespace sdpa {
namespace {

Cell figure(std::optional<double> value, const auto& format) {
  return value ? Cell(format(*value), Tone::plain, *value) : Cell();
}

std::vector<Cell> cells_of(const Row& row, Tone tone, std::optional<double> math_ms, double flops_factor) {
  std::optional<double> mean, median, p95, speed_up, max_abs, rmse;
  if (row.timing)
    std::tie(mean, median, p95) = std::tuple(row.timing->mean_ms, row.timing->median_ms, row.timing->p95_ms);
  if (math_ms && is_timed(row)) speed_up = *math_ms / *mean;
  if (row.deviation) std::tie(max_abs, rmse) = std::pair(row.deviation->max_abs, row.deviation->rmse);
  std::vector<std::string> notes = row.reasons;
  notes.insert(notes.end(), row.warnings.begin(), row.warnings.end());

  std::vector<Cell> cells{
      case_label(row),
      {backend_label(row), tone},
      {status_label(row.status), tone_of(row.status)},
      figure(mean, [&](double time) { return format_mean_and_std(*row.timing, unit_for(time)); }),
      figure(median, format_time),
      figure(p95, format_time),
      figure(row.tflops, [&](double tflops) { return format_figure(tflops * flops_factor); }),
      figure(row.fraction_of_roofline, [](double share) { return fmt::format("{:.0f}%", 100 * share); }),
      figure(speed_up, [](double ratio) { return format_figure(ratio) + "×"; }),
      figure(row.workspace_bytes, format_bytes),
      figure(max_abs, format_error),
      figure(rmse, format_error),
      {join(notes, "; "), Tone::faint}};
  cells[3].tone = tone;
  return cells;
}

}  // namespace

Table row_table(std::span<const Row> rows) {
  const bool on_gpu = !rows.empty() && rows[0].device.starts_with("cuda");
  Table table{{{"case"}, {"backend"}, {"status"}}};
  for (const char* title : {"mean ± std", "median", "p95", on_gpu ? "TFLOP/s" : "GFLOP/s", "roofline",
                            "vs math", "workspace", "max error", "rmse"}) {
    table.columns.push_back({title, Align::right});
  }
  table.columns.push_back({"notes"});
  for (const auto one_case : split_into_cases(rows)) {
    const auto fastest = fastest_rows(one_case);
    for (const Row& row : one_case) {
      table.add(cells_of(row, std::ranges::count(fastest, &row) > 0 ? Tone::good : Tone::plain,
                         math_time(one_case), on_gpu ? 1 : 1e3));
    }
  }
  remove_empty_columns(table);
  return table;
}

}  // namespace sdpa
