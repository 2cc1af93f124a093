// The table of figures as columns, for the terminal, Markdown and HTML alike.
#pragma once

#include <functional>
#include <span>

#include "core/figures.hpp"
#include "report/table.hpp"

namespace sdpa {

/// With its unit, to three digits.
std::string format_value(double value, Unit unit);

struct ShownFigure {
  Column column;
  bool is_in_terminal;
  /// Empty for what was not measured.
  std::function<Cell(const Row&)> cell;
};

/// For the rows of one case, with the speed-up over `baseline`. With `shares_time_unit`, all mean times are
/// in one unit.
std::vector<ShownFigure> shown_figures(std::span<const Row> one_case, const std::string& baseline,
                                       bool shares_time_unit);

}  // namespace sdpa
