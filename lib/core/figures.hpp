// The one table of a row's figures. JSON, CSV, the worker protocol, the tables and the charts all go through
// it.
#pragma once

#include <functional>
#include <variant>

#include "core/row.hpp"

namespace sdpa {

/// It also decides how a figure is written for people.
enum class Unit : std::uint8_t {
  milliseconds,
  tflops,
  gb_per_s,
  share,
  bytes,
  error,
  plain,
  speed_up,
  count
};

/// A figure's column in the tables for people. Without a heading it has none.
struct FigureColumn {
  std::string heading{};
  /// A narrow terminal leaves columns out from the highest number down, and zero always stays. Without a
  /// number, only Markdown and HTML have the column.
  std::optional<int> spare{};
};

/// A figure of one of a row's records.
template <typename Record>
struct RecordFigure {
  const char* name;
  /// Without one, it is in the `figures` of a Timing.
  std::variant<std::monostate, double Record::*, std::optional<double> Record::*, std::int64_t Record::*,
               std::optional<std::int64_t> Record::*>
      member;
  Unit unit;
  const char* title = "";  ///< For a chart's axis. Without one it cannot be plotted.
  FigureColumn column{};
};

const std::vector<RecordFigure<Timing>>& timing_figures();
const std::vector<RecordFigure<Row>>& row_figures();
const std::vector<RecordFigure<Deviation>>& deviation_figures();

/// One of a row's Deviations.
struct JudgedTensor {
  const char* prefix;  ///< Of its figures' names.
  const char* place;   ///< In a row's JSON.
  const char* where;   ///< For titles.
  const Deviation* (*of)(const Row& row);
};
const std::vector<JudgedTensor>& judged_tensors();

/// The same figures flat, under their names in CSV.
struct Figure {
  std::string name;
  std::string place;  ///< In a row's JSON. Empty for one that is derived, or that only some rows name.
  Unit unit;
  std::string title;
  FigureColumn column;
  std::function<std::optional<double>(const Row&)> of;
};
const std::vector<Figure>& all_figures();
/// Throws std::out_of_range if there is none.
const Figure& figure_named(std::string_view name);

}  // namespace sdpa
