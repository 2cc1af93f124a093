#include "report/exports.hpp"

#include <fmt/format.h>

#include <unistd.h>
#include "report/json_formats.hpp"
#include "report/markup.hpp"
#include "report/row_table.hpp"
#include "report/terminal.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "results/results_csv.hpp"
#include "results/results_json.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

std::string results_to_markdown(const Results& results) {
  std::string text = fmt::format("### {}\n\n", escape_markdown(title_of(results)));
  if (const auto conditions = conditions_of(results); !conditions.empty()) {
    text += fmt::format("Measured on {}.\n\n", escape_markdown(join(conditions, ", ")));
  }
  return text + markdown_table(row_table(results.rows)) +
         "\nBold marks the fastest correct backend of a case, or those that tie.\n";
}

std::string results_to_table(const Results& results) {
  const TerminalStyle style = style_of(STDOUT_FILENO);
  const std::string baseline = baseline_of(results.rows);
  std::string text = render_heading(results, style);
  for (const auto one_case : split_into_cases(results.rows)) text += render_case(one_case, baseline, style);
  const std::string caches = render_caches(results, style);
  text += caches.empty() && is_of_a_model(results) ? render_totals(results, baseline, style) : caches;
  return text + render_summary(results, style);
}

}  // namespace

const std::vector<ExportFormat>& export_formats() {
  static const std::vector<ExportFormat> formats{
      {"table", results_to_table},   {"json", results_to_json},
      {"csv", results_to_csv},       {"markdown", results_to_markdown},
      {"gbench", results_to_gbench}, {"github-action", results_to_github_action}};
  return formats;
}

}  // namespace sdpa
