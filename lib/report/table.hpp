// An aligned table that fits the terminal. Cells are made printable here, so they may hold any text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/style.hpp"

namespace sdpa {

enum class Align : std::uint8_t { left, right };

struct Column {
  std::string title;
  Align align = Align::left;
  /// Keeps tables that are printed one after another in line.
  int least_width = 0;
  /// Where room is short, columns are left out from the highest number down. Zero always stays.
  int spare = 0;
};

struct Cell {
  Cell(std::string content = "", Tone shade = Tone::plain, std::optional<double> number = {})
      : text(std::move(content)), tone(shade), value(number) {}
  Cell(const char* content, Tone shade = Tone::plain) : text(content), tone(shade) {}

  std::string text;
  Tone tone;
  std::optional<double> value;  ///< What an HTML table sorts by, if not the text.
};

struct Table {
  std::vector<Column> columns;
  /// The last cell of a short row runs on under the remaining columns. Left-aligned text wraps.
  std::vector<std::vector<Cell>> rows;

  void add(std::vector<Cell> row) { rows.push_back(std::move(row)); }
};

void remove_empty_columns(Table& table);

/// There is no line of titles if all are empty.
std::string render_table(const Table& table, TerminalStyle style, int indent = 0);

}  // namespace sdpa
