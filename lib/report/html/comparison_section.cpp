#include "report/html/comparison_section.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/charts/axis.hpp"
#include "report/charts/svg.hpp"
#include "report/comparison_formats.hpp"
#include "report/html/page.hpp"
#include "report/markup.hpp"
#include "report/wording.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

/// The ratio and its interval, over a band as wide as the threshold.
std::string interval_picture(const Finding& finding, double threshold, const charts::Axis& axis) {
  if (!finding.ratio) return "";
  constexpr double width = 160;
  constexpr double height = 18;
  const auto x_of = [&](double ratio) { return 4 + (width - 8) * axis.share(ratio); };
  const std::string_view colour = fails(finding.verdict, false)
                                      ? charts::alarm_ink
                                      : (finding.verdict == Verdict::faster ? "#00704f" : charts::soft_ink);
  charts::Svg svg;
  svg.rectangle({x_of(1 / (1 + threshold)), 0}, x_of(1 + threshold) - x_of(1 / (1 + threshold)), height,
                {charts::grid_ink});
  svg.line({{x_of(1), 0}, {x_of(1), height}}, {.stroke = charts::soft_ink, .opacity = 0.6});
  if (finding.ci95)
    svg.line({{x_of((*finding.ci95)[0]), height / 2}, {x_of((*finding.ci95)[1]), height / 2}},
             {.stroke = colour, .width = 1.6});
  svg.circle({x_of(*finding.ratio), height / 2}, 3.4, {colour});
  return svg.finish(width, height, format_interval(finding));
}

std::string render(Comparison comparison) {
  std::ranges::stable_sort(comparison.rows, {}, [](const ComparedRow& row) {
    return fails(row.finding.verdict, false) ? 0 : (row.finding.verdict == Verdict::same ? 2 : 1);
  });
  Table table = comparison_table(comparison.rows);
  double extent = 1.1 + 2 * comparison.threshold;
  for (const ComparedRow& row : comparison.rows) {
    const double ratio = std::clamp(row.finding.ratio.value_or(1), 0.33, 3.0);
    extent = std::max({extent, 1.1 * ratio, 1.1 / ratio});
  }
  const charts::Axis axis{1 / extent, extent, true};

  std::string html = html_element("p", describe_outcome(comparison),
                                  comparison.outcome() == Outcome::pass ? "lead good" : "lead bad");
  html += html_element("p", fmt::format("The base is {}, and the new run is {}. Times are medians. The grey "
                                        "band is the threshold; right of it is slower.",
                                        comparison.base_label, comparison.new_label));
  for (const std::string& warning : comparison.warnings) html += html_element("p", warning, "notice");
  return html + html_table(table, [&](std::size_t row) {
           return interval_picture(comparison.rows[row].finding, comparison.threshold, axis);
         });
}

}  // namespace

std::string comparison_section(const NamedResults& base, const NamedResults& next,
                               const CompareOptions& options) {
  try {
    return render(compare_runs(base, next, options));
  } catch (const InputError& error) {
    std::vector<std::string> lines = split(error.what(), '\n');
    std::ranges::transform(lines, lines.begin(), escape_xml);
    return R"(<p class="notice">)" + join(lines, "<br>") + "</p>\n";
  }
}

}  // namespace sdpa
