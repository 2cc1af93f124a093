#include "report/figure_columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// Keeps the terminal's tables, which are printed one after another, in line.
int least_width_of(const Figure& figure) {
  if (figure.name == "mean_ms") return 16;
  return figure.unit == Unit::error ? 7 : (figure.unit == Unit::gb_per_s ? 5 : 0);
}

/// A heading names the unit of a rate.
std::string cell_text(double value, Unit unit, bool on_gpu) {
  if (unit == Unit::tflops) return format_figure(on_gpu ? value : 1e3 * value);
  if (unit == Unit::gb_per_s) return format_figure(value);
  return unit == Unit::share ? fmt::format("{:.0f}%", 100 * value) : format_value(value, unit);
}

ShownFigure speed_up_over(const std::string& baseline, std::optional<double> baseline_ms) {
  return {{"vs " + baseline, Align::right, 0, 2}, true, [=](const Row& row) -> Cell {
            if (!baseline_ms || !is_timed(row)) return {};
            const double ratio = *baseline_ms / row.timing->mean_ms;
            return {format_value(ratio, Unit::speed_up), Tone::plain, ratio};
          }};
}

}  // namespace

std::string format_value(double value, Unit unit) {
  switch (unit) {
    case Unit::milliseconds:
      return format_time(value);
    case Unit::tflops:
      return value >= 1 ? format_figure(value) + " TFLOP/s" : format_figure(value * 1e3) + " GFLOP/s";
    case Unit::gb_per_s:
      return format_figure(value) + " GB/s";
    case Unit::share:
      return format_figure(100 * value) + "%";
    case Unit::bytes:
      return format_bytes(value);
    case Unit::error:
      return format_error(value);
    case Unit::speed_up:
      return format_figure(value) + "×";
    case Unit::count:
      return fmt::format("{:.0f}", value);
    case Unit::plain:
      break;
  }
  return format_figure(value);
}

std::vector<ShownFigure> shown_figures(std::span<const Row> one_case, const std::string& baseline,
                                       bool shares_time_unit) {
  const bool on_gpu = !one_case.empty() && one_case[0].device.starts_with("cuda");
  double least_ms = INFINITY;
  for (const Row& row : one_case) least_ms = row.timing ? std::min(least_ms, row.timing->mean_ms) : least_ms;

  std::vector<ShownFigure> shown;
  for (const Figure& figure : all_figures()) {
    const auto& [heading, spare] = figure.column;
    if (heading.empty()) continue;
    const auto cell = [=, &figure](const Row& row) -> Cell {
      const std::optional<double> value = figure.of(row);
      if (!value) return {};
      return {figure.name == "mean_ms"
                  ? format_mean_and_std(*row.timing, unit_for(shares_time_unit ? least_ms : *value))
                  : cell_text(*value, figure.unit, on_gpu),
              Tone::plain, value};
    };
    shown.push_back({{heading == "TFLOP/s" && !on_gpu ? "GFLOP/s" : heading, Align::right,
                      least_width_of(figure), spare.value_or(0)},
                     spare.has_value(),
                     cell});
    if (figure.name == "fraction_of_roofline")
      shown.push_back(speed_up_over(baseline, baseline_time(one_case, baseline)));
  }
  return shown;
}

}  // namespace sdpa
