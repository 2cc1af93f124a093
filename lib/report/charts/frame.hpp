// What every chart has: a title, a legend, a grid of panels, a footnote, and the marks.
#pragma once

#include <functional>
#include <set>

#include "report/charts/chart_data.hpp"
#include "report/charts/svg.hpp"

namespace sdpa::charts {

constexpr double chart_width = 960;

struct Box {
  double left;
  double top;
  double width;
  double height;
};

struct Panel {
  std::string title;
  double height;
  std::function<void(Svg& svg, const Box& box)> draw;
};

struct Frame {
  std::string title;
  /// Bars are labelled where they are, and need no legend.
  bool has_legend = false;
  std::set<Status> marked_statuses;
  std::size_t most_columns = 3;
  std::vector<Panel> panels;
  std::string footnote;
};

std::string draw_frame(const ChartData& data, const Frame& frame);

void draw_series_mark(Svg& svg, Spot at, const Series& series, double radius = 4);
/// For a row that is not `ok`.
void draw_status_mark(Svg& svg, Spot at, Status status, std::string_view colour);

}  // namespace sdpa::charts
