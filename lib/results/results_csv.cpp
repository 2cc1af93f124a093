// Both directions go through a row's JSON, so that the two files cannot disagree on a name or a value.
#include "results/results_csv.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/case_fields.hpp"
#include "core/figures.hpp"
#include "results/csv.hpp"
#include "results/parameters.hpp"
#include "results/ranking.hpp"
#include "results/results_csv_gaps.hpp"
#include "results/results_json.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::string_view list_separator = " | ";

enum class Kind : std::uint8_t { text, list, number };

struct CsvColumn {
  std::string name;
  Json::json_pointer place;
  Kind kind = Kind::number;
  bool is_extra = false;  ///< Not one of ours by name: a timer's figure, or the user's own.
};

CsvColumn extra_column(const std::string& name) {
  return {name, Json::json_pointer("/timing") / name, Kind::number, true};
}

std::vector<CsvColumn> standard_columns() {
  std::vector<CsvColumn> columns;
  const auto add = [&](const std::string& name, const std::string& place, Kind kind = Kind::number) {
    columns.push_back({name, Json::json_pointer(place), kind});
  };
  add("id", "/id", Kind::text);
  for (const std::string& name : case_field_names())
    add(name, "/case/" + name, name == "name" || name == "tensors" ? Kind::text : Kind::number);
  add("tensors_hash", "/case/tensors_hash", Kind::text);
  add("mask_mod", "/case/mask_mod", Kind::text);
  for (const std::string name : {"backend", "selected", "implementation", "device", "status"})
    add(name, '/' + name, Kind::text);
  for (const Figure& figure : all_figures()) {
    if (!figure.place.empty()) add(figure.name, figure.place);
    if (figure.name != "repetition_std_ms") continue;
    add("ci95_low_ms", "/timing/ci95_ms/0");
    add("ci95_high_ms", "/timing/ci95_ms/1");
  }
  for (const std::string name : {"reasons", "warnings"}) add(name, '/' + name, Kind::list);
  add("saved_tensors", "/saved_tensors", Kind::text);
  for (const std::string name : {"deterministic", "approximate", "index", "shard"}) add(name, '/' + name);
  return columns;
}

std::string parameter_heading(const std::string& name) {
  static const std::vector<CsvColumn> taken = standard_columns();
  return std::ranges::count(taken, name, &CsvColumn::name) > 0 ? "param_" + name : name;
}

std::string cell_of(const Json& row, const CsvColumn& column) {
  if (!row.contains(column.place)) return "";
  const Json& value = row[column.place];
  if (column.kind == Kind::list)
    return csv_text_cell(join(value.get<std::vector<std::string>>(), list_separator));
  const std::string text = to_text(field_from_json(value, column.name));
  const bool is_word = column.kind == Kind::text && !value.is_number();
  return is_word ? csv_text_cell(text) : text;
}

/// Such as 1,024 or 44.928.
bool may_group_thousands(const std::string& cell, char mark) {
  const std::size_t at = cell.find(mark);
  return at <= 3 && cell.size() == at + 4 && cell[0] != '0' &&
         cell.find_first_not_of("0123456789.,") == std::string::npos;
}

/// A spreadsheet saves numbers as the user's locale shows them.
std::string with_decimal_point(const std::string& cell) {
  std::string number = cell;
  std::ranges::replace(number, ',', '.');
  return parse_number(number) ? number : cell;
}

/// The mark that cannot be trusted to be a decimal one, going by the row's other numbers.
char doubtful_mark(const std::vector<std::string>& cells, const std::vector<CsvColumn>& columns,
                   char separator) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind != Kind::number || columns[i].is_extra) continue;
    if (with_decimal_point(cells[i]) != cells[i] && !may_group_thousands(cells[i], ',')) return '.';
  }
  return separator == ';' ? '\0' : ',';
}

Json value_of(const std::string& cell, Kind kind, char doubtful) {
  if (kind == Kind::number && may_group_thousands(cell, doubtful)) {
    throw InputError(
        fmt::format("{} could have a decimal {} or a thousands separator; save the file with plain numbers",
                    in_quotes(cell), doubtful == ',' ? "comma" : "point"));
  }
  if (kind == Kind::number) return with_decimal_point(cell);
  std::string text = text_of_csv_cell(cell);
  if (kind == Kind::text) return text;
  Json list = Json::array();
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + list_separator.size()) {
    end = text.find(list_separator, start);
    list.push_back(text.substr(start, end - start));
  }
  return list;
}

std::vector<std::string> header_names(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = lowercase(trim(cell));
  return cells;
}

/// The separator under which a line near the top names the columns.
char find_separator(std::string_view text, std::size_t& header_line) {
  for (const char separator : {',', ';', '\t'}) {
    CsvReader reader(text, separator);
    try {
      for (std::vector<std::string> cells; reader.next(cells) && reader.line() <= 100;) {
        const auto names = header_names(cells);
        header_line = reader.line();
        if (std::ranges::count(names, "backend") > 0 && std::ranges::count(names, "status") > 0)
          return separator;
      }
    } catch (const InputError&) {
      continue;  // Under the wrong separator, quotes need not pair up.
    }
  }
  throw InputError("not a results file: neither JSON, nor CSV with the columns backend and status");
}

std::vector<CsvColumn> columns_of(const std::vector<std::string>& names) {
  constexpr std::size_t most_columns = 1000;
  const std::vector<CsvColumn> standard = standard_columns();
  std::vector<CsvColumn> columns;
  std::set<std::string> seen;
  for (std::string name : names) {
    std::string joined = join(split(name, ' '), "_");
    if (std::ranges::count(standard, joined, &CsvColumn::name) > 0) name = std::move(joined);
    if (!name.empty() && !seen.insert(name).second) {
      throw InputError(fmt::format("two columns are named {}; keep one of them", in_quotes(name)));
    }
    if (seen.size() > most_columns)
      throw InputError(fmt::format("more than the limit of {} columns", most_columns));
    const auto found = std::ranges::find(standard, name, &CsvColumn::name);
    columns.push_back(found == standard.end() ? extra_column(name) : *found);
  }
  if (!seen.contains("mean_ms")) throw InputError("the column mean_ms is missing");
  std::vector<std::string> fields = case_field_names();
  std::erase_if(fields, [&](const std::string& name) {
    // A file cannot have set a field that was added after it was written. Each of these columns came with
    // some.
    const auto is_later_than = [&](std::string_view field) {
      return find_case_field(name) > find_case_field(field);
    };
    const bool is_unknown_to_file = (is_later_than("page_size") && !seen.contains("approximate")) ||
                                    (is_later_than("return_lse") && !seen.contains("rows_screened"));
    return name == "name" || name == "calls" || seen.contains(name) || is_unknown_to_file;
  });
  if (!seen.contains("id") && !fields.empty()) {
    throw InputError(
        fmt::format("the cases are not known without the column id, or else {}", join(fields, ", ")));
  }
  return columns;
}

Row row_of(const std::vector<std::string>& cells, const std::vector<CsvColumn>& columns, char separator) {
  const bool spills =
      cells.size() > columns.size() && std::any_of(cells.begin() + std::ssize(columns), cells.end(),
                                                   [](const auto& cell) { return !cell.empty(); });
  if (cells.size() < columns.size() || spills) {
    throw InputError(fmt::format("{} cells where the header has {}{}", cells.size(), columns.size(),
                                 spills ? "" : "; the file may be cut short"));
  }
  Json object{{"id", ""}};
  const char doubtful = doubtful_mark(cells, columns, separator);
  std::map<std::string, double> figures;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const CsvColumn& column = columns[i];
    if (cells[i].empty()) continue;
    try {
      const Json value = value_of(cells[i], column.kind, doubtful);
      if (!column.is_extra) {
        object[column.place] = value;
      } else if (const auto number = parse_number(value.get<std::string>());
                 number && column.name.find('_') != std::string::npos) {
        figures[column.name] = *number;
      }
    } catch (const InputError& error) {
      if (!column.is_extra) throw InputError(fmt::format("{}: {}", column.name, error.what()));
    }
  }
  fill_case_from_id(object);
  check_no_gaps(object);
  Row row = row_from_json(object);
  if (row.id.empty()) row.id = case_id(row.item);
  for (const ParameterChoice& parameter : parameters_of(row.backend))
    figures.erase(parameter_heading(parameter.name));
  if (row.timing) row.timing->figures = std::move(figures);
  return row;
}

/// Rows may have been sorted by time; the rest of the program expects a case's rows together.
void restore_order(std::vector<Row>& rows, const std::vector<CsvColumn>& columns) {
  const auto has = [&](const char* name) { return std::ranges::count(columns, name, &CsvColumn::name) > 0; };
  const bool named = has("name");
  const bool numbered = has("index");
  std::ranges::stable_sort(rows, {}, &Row::index);
  std::map<std::string, std::size_t> positions;
  std::vector<std::vector<Row>> cases;
  for (Row& row : rows) {
    const auto [place, is_new] = positions.try_emplace(case_key(row), cases.size());
    std::vector<Row>& one_case = is_new ? cases.emplace_back() : cases[place->second];
    if (!named && std::ranges::count(one_case, row.backend, &Row::backend) > 0) {
      throw InputError(fmt::format("{} has two rows for {}; keep the column name, which tells them apart",
                                   in_quotes(row.backend), in_quotes(row.id)));
    }
    one_case.push_back(std::move(row));
  }
  rows.clear();
  for (std::vector<Row>& one_case : cases) {
    for (Row& row : one_case) {
      if (!numbered) row.index = std::ssize(rows);
      rows.push_back(std::move(row));
    }
  }
}

}  // namespace

std::string results_to_csv(const Results& results) {
  std::vector<CsvColumn> columns = standard_columns();
  std::set<std::string> figures;
  for (const Row& row : results.rows) {
    for (const auto& [name, value] : parameters_of(row.backend)) {
      const std::string heading = parameter_heading(name);
      if (std::ranges::count(columns, heading, &CsvColumn::name) > 0) continue;
      columns.insert(std::ranges::find(columns, "selected", &CsvColumn::name),
                     {heading, Json::json_pointer("/parameters") / name, Kind::text});
    }
    if (!row.timing) continue;
    for (const auto& [name, value] : row.timing->figures) figures.insert(name);
  }
  for (const std::string& name : figures) {
    if (std::ranges::find(columns, name, &CsvColumn::name) == columns.end())
      columns.push_back(extra_column(name));
  }

  std::string text;
  for (const CsvColumn& column : columns) text += csv_text_cell(column.name) + ',';
  text.back() = '\n';
  for (Row row : results.rows) {
    if (row.timing) row.timing->samples_ms.clear();
    const Json object = row_to_json(row);
    for (const CsvColumn& column : columns) text += cell_of(object, column) + ',';
    text.back() = '\n';
  }
  return text;
}

void check_csv_start(std::string_view start, std::string_view origin) try {
  std::size_t header_line = 0;
  find_separator(start, header_line);
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", printable(origin), error.what()));
}

Results results_from_csv(std::string_view text, std::string_view origin) {
  std::string place = printable(origin);
  try {
    std::size_t header_line = 0;
    const char separator = find_separator(text, header_line);
    CsvReader reader(text, separator);
    std::vector<std::string> cells;
    while (reader.line() < header_line) reader.next(cells);
    const std::vector<CsvColumn> columns = columns_of(header_names(cells));

    Results results;
    results.complete = true;
    try {
      while (reader.next(cells)) {
        if (std::ranges::all_of(cells, &std::string::empty)) continue;
        results.rows.push_back(row_of(cells, columns, separator));
      }
    } catch (const InputError&) {
      place += fmt::format(": line {}", reader.line());
      throw;
    }
    restore_order(results.rows, columns);
    return results;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", place, error.what()));
  }
}

}  // namespace sdpa
