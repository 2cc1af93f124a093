#include "report/charts/case_charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/charts/axis.hpp"
#include "report/charts/frame.hpp"
#include "report/wording.hpp"
#include "support/statistics/statistics.hpp"

namespace sdpa::charts {
namespace {

/// `top` is the middle of the line.
using DrawEntry = std::function<void(Svg& svg, const Box& line, const Entry& entry)>;

double name_width(const ChartData& data) {
  double width = 0;
  for (const Series& series : data.series) width = std::max(width, text_width(series.label, {}));
  return std::min(width, 560.0);
}

/// Long names leave room for fewer panels side by side.
Frame frame_for(const ChartData& data, std::string title) {
  const double names = name_width(data);
  return {.title = std::move(title),
          .most_columns = data.cases.size() > 6 && names < 60 ? 3U : (names < 170 ? 2U : 1U)};
}

Panel case_panel(const ChartData& data, const ChartCase& one_case, double line_height, DrawEntry draw_entry) {
  const auto draw = [&, line_height, draw_entry = std::move(draw_entry)](Svg& svg, const Box& box) {
    const double names = name_width(data);
    Box line{box.left + names + 8, box.top + line_height / 2, box.width - names - 8, line_height};
    for (const Entry& entry : one_case.entries) {
      svg.text({line.left - 8, line.top}, fit_text(data.series[entry.series].label, {}, names),
               {.colour = soft_ink, .anchor = Anchor::end});
      draw_entry(svg, line, entry);
      line.top += line_height;
    }
  };
  return {data.label_of({&one_case}), line_height * one_case.entries.size(), draw};
}

void draw_absence(Svg& svg, const Box& line, const ChartData& data, const Entry& entry) {
  const Status status = entry.row->status;
  const Font font{.size = 11, .colour = is_failure(status) ? alarm_ink : soft_ink};
  svg.begin_tip(data.describe(entry, ""));
  if (status != Status::ok) draw_status_mark(svg, {line.left + 5, line.top}, status, font.colour);
  svg.text({line.left + (status == Status::ok ? 0 : 15), line.top},
           status == Status::ok ? "not measured" : status_label(status), font);
  svg.end_tip();
}

/// One wild sample can make the deviation many times the mean; its whisker is cut short.
double reach_of(const Row& row, const Metric& metric) {
  const double value = metric.of(row).value_or(0);
  return std::min(metric.spread_of(row).value_or(std::array{value, value})[1], 2 * value);
}

void draw_bar(Svg& svg, const Box& line, const ChartData& data, const Entry& entry, const Metric& metric,
              double scale_end, bool is_best) {
  const Row& row = *entry.row;
  const auto value = metric.of(row);
  if (!value) return draw_absence(svg, line, data, entry);
  const Series& series = data.series[entry.series];
  const bool ok = row.status == Status::ok;
  const double room =
      line.width - (metric.unit == Unit::tflops ? 92 : 66) - (metric.name == "mean_ms" ? 40 : 0);
  const auto x_of = [&](double amount) {
    return line.left + (scale_end > 0 ? room * amount / scale_end : 0);
  };
  const double thickness = line.height - 6;

  svg.begin_tip(data.describe(entry, format_value(*value, metric.unit)));
  const Paint solid{.fill = series.colour, .opacity = series.run % 2 == 0 ? 1 : 0.5};
  svg.rectangle({line.left, line.top - thickness / 2}, std::max(x_of(*value) - line.left, 1.0), thickness,
                ok ? solid : Paint{paper, series.colour, 1.2, 1, "3 2"});
  const double end = x_of(reach_of(row, metric));
  if (const auto spread = metric.spread_of(row)) {
    const double start = x_of((*spread)[0]);
    const double cap = (*spread)[1] > reach_of(row, metric) ? 0 : 3;
    const std::vector<Spot> whisker{{start, line.top - 3}, {start, line.top + 3}, {start, line.top},
                                    {end, line.top},       {end, line.top - cap}, {end, line.top + cap}};
    svg.line(whisker, {.stroke = paper, .width = 3});  // Or it is lost on a dark bar.
    svg.line(whisker, {.stroke = ink});
  }
  const Font font{.size = 11, .colour = ok ? ink : alarm_ink, .bold = is_best};
  // Beside a far longer bar, a whisker is too short to see, so the figure says it too.
  const std::string figure = metric.name == "mean_ms" && metric.spread_of(row)
                                 ? format_mean_and_std(*row.timing, unit_for(*value))
                                 : format_value(*value, metric.unit);
  const std::string with_status = status_label(row.status) + ", " + figure;
  const bool fits = end + 6 + text_width(with_status, font) <= line.left + line.width;
  svg.text({end + 6, line.top}, ok ? figure : (fits ? with_status : status_label(row.status)), font);
  svg.end_tip();
}

bool is_compiled_layer(const Entry& entry) {
  return entry.row->backend.starts_with("layer:") && entry.row->backend.ends_with("-compiled");
}

const Row* best_row(const ChartCase& one_case, const Metric& metric) {
  const Row* best = nullptr;
  const double sign = metric.higher_is_better() ? -1 : 1;
  for (const auto& [row, series] : one_case.entries) {
    if (row->status != Status::ok || !metric.of(*row)) continue;
    if (best == nullptr || sign * *metric.of(*row) < sign * *metric.of(*best)) best = row;
  }
  return one_case.entries.size() > 1 ? best : nullptr;
}

/// Compiled layers go apart from the others, so that each panel compares like with like.
std::vector<ChartCase> panels_of(const ChartData& data) {
  std::vector<ChartCase> panels;
  for (const ChartCase& one_case : data.cases) {
    ChartCase plain, compiled;
    for (const Entry& entry : one_case.entries)
      (is_compiled_layer(entry) ? compiled : plain).entries.push_back(entry);
    const bool splits = compiled.entries.size() > 2 && plain.entries.size() > 2;
    panels.push_back(splits ? plain : one_case);
    if (splits) panels.push_back(compiled);
  }
  return panels;
}

/// The samples over their median.
std::vector<double> relative_samples(const Row& row) {
  std::vector<double> values;
  if (!row.timing || row.timing->samples_ms.empty()) return values;
  for (const auto& repetition : row.timing->samples_ms)
    values.insert(values.end(), repetition.begin(), repetition.end());
  const double median = median_of(values);
  for (double& value : values) value = median > 0 ? value / median : 1;
  return values;
}

void draw_samples(Svg& svg, const Box& line, const ChartData& data, const Entry& entry, const Axis& axis) {
  const std::vector<double> values = relative_samples(*entry.row);
  if (values.empty()) return draw_absence(svg, line, data, entry);
  const Timing& timing = *entry.row->timing;
  const Series& series = data.series[entry.series];
  const double room = line.width - 58;
  const double floor = line.top + line.height / 2 - 7;

  const auto bins =
      static_cast<std::size_t>(std::clamp(4 * std::sqrt(values.size()), 20.0, std::max(room / 4, 20.0)));
  std::vector<double> counts(bins);
  for (const double value : values)
    ++counts[std::min(static_cast<std::size_t>(axis.share(value) * bins), bins - 1)];
  const double tallest = std::ranges::max(counts);
  std::vector<Spot> outline{{line.left, floor}};
  for (std::size_t bin = 0; bin < bins; ++bin) {
    // A lone outlier must still show.
    const double y =
        counts[bin] == 0 ? floor : floor - std::max(1.5, (line.height - 11) * counts[bin] / tallest);
    if (y != outline.back().y)
      outline.insert(outline.end(),
                     {{line.left + room * bin / bins, outline.back().y}, {line.left + room * bin / bins, y}});
  }
  outline.insert(outline.end(), {{line.left + room, outline.back().y}, {line.left + room, floor}});

  svg.begin_tip(
      data.describe(entry, fmt::format("{}, least {}, 95th percentile {}", count_of(values.size(), "sample"),
                                       format_time(timing.min_ms), format_time(timing.p95_ms))));
  svg.line({{line.left, floor}, {line.left + room, floor}}, {.stroke = grid_ink});
  svg.polygon(outline, {.fill = series.colour, .opacity = series.run % 2 == 0 ? 0.9 : 0.5});
  const std::size_t stride = 1 + timing.samples_ms.size() / 50;
  for (std::size_t i = 0; i < timing.samples_ms.size() && timing.median_ms > 0; i += stride) {
    svg.circle(
        {line.left + room * axis.share(median_of(timing.samples_ms[i]) / timing.median_ms), floor + 3.5}, 1.6,
        {.fill = ink, .opacity = 0.6});
  }
  const bool ok = entry.row->status == Status::ok;
  svg.text({line.left + line.width, line.top},
           ok ? format_time(timing.median_ms) : status_label(entry.row->status),
           {11, ok ? ink : alarm_ink, Anchor::end});
  svg.end_tip();
}

/// Wide enough for the bulk of most rows.
Axis relative_axis(const ChartData& data) {
  std::vector<double> tails{0};
  for (const ChartCase& one_case : data.cases) {
    for (const Entry& entry : one_case.entries) {
      const auto values = relative_samples(*entry.row);
      if (!values.empty())
        tails.push_back(std::max(quantile_of(values, 0.97) - 1, 2 * (1 - quantile_of(values, 0.02))));
    }
  }
  const double tail = quantile_of(tails, 0.8);
  double span = 1;
  for (const double narrower : {0.6, 0.3, 0.2, 0.1, 0.04}) span = tail <= narrower ? narrower : span;
  const auto tick = [](double change) { return Tick{1 + change, fmt::format("{:+.0f}%", 100 * change)}; };
  return {1 - span / 2, 1 + span, false, {tick(-span / 2), {1, "median"}, tick(span)}};
}

}  // namespace

std::string bar_chart(const ChartData& data, const Metric& metric) {
  std::vector<double> ends;
  bool has_whiskers = false;
  const std::vector<ChartCase> panels = panels_of(data);
  for (const ChartCase& one_case : panels) {
    double& end = ends.emplace_back(0);
    for (const Entry& entry : one_case.entries) {
      end = std::max(end, reach_of(*entry.row, metric));
      has_whiskers = has_whiskers || metric.spread_of(*entry.row);
    }
  }
  const double longest = std::ranges::max(ends);
  const bool one_scale = metric.higher_is_better() ||
                         std::ranges::all_of(ends, [&](double end) { return end == 0 || end > longest / 4; });

  Frame frame = frame_for(
      data, fmt::format("{} ({} is better)", metric.title, metric.higher_is_better() ? "higher" : "lower"));
  for (std::size_t i = 0; i < ends.size(); ++i) {
    const Row* const best = best_row(panels[i], metric);
    frame.panels.push_back(case_panel(
        data, panels[i], ends.size() <= 2 ? 28 : 20,
        [&, best, end = one_scale ? longest : ends[i]](Svg& svg, const Box& line, const Entry& entry) {
          draw_bar(svg, line, data, entry, metric, end, entry.row == best);
        }));
    if (std::string& title = frame.panels.back().title;
        std::ranges::all_of(panels[i].entries, is_compiled_layer))
      title += title.empty() ? "compiled" : ", compiled";
  }
  frame.footnote = fmt::format(
      "Bars start at zero{}.{}",
      ends.size() == 1 ? "" : (one_scale ? " and share one scale" : "; each case has its own scale"),
      has_whiskers
          ? " Whiskers are one standard deviation over all iterations; one without an end is cut short."
          : "");
  return draw_frame(data, frame);
}

std::string samples_chart(const ChartData& data) {
  const Axis axis = relative_axis(data);
  Frame frame = frame_for(data, "Spread of the timings");
  for (const ChartCase& one_case : data.cases) {
    Panel panel = case_panel(
        data, one_case, data.cases.size() <= 2 ? 46 : 30, [&](Svg& svg, const Box& line, const Entry& entry) {
          draw_samples(svg, line, data, entry, axis);
          if (&entry != &one_case.entries.back()) return;
          for (const Tick& tick : axis.ticks) {
            svg.text({line.left + (line.width - 58) * axis.share(tick.value), line.top + line.height / 2 + 7},
                     tick.label, {10, soft_ink, Anchor::middle});
          }
        });
    panel.height += 14;
    frame.panels.push_back(std::move(panel));
  }
  frame.footnote =
      "Histograms of all iterations around each row's own median, which is given on the right. Dots are the "
      "repetitions' medians. "
      "Samples beyond the axis are counted at its ends.";
  return draw_frame(data, frame);
}

}  // namespace sdpa::charts
