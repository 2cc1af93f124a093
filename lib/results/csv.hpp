// CSV as spreadsheets read and save it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sdpa {

/// Quoted if need be. Text that a spreadsheet would run as a formula gets an apostrophe in front, and so does
/// text that starts with one.
std::string csv_text_cell(std::string_view text);
/// Takes that apostrophe off again.
std::string text_of_csv_cell(std::string cell);

/// Reads one record at a time. Lines may end in LF, CRLF or CR.
class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : text_(text), separator_(separator) {}

  /// False at the end. Throws an InputError for a quote that is never closed.
  bool next(std::vector<std::string>& cells);
  /// Where the last record began, counted from 1.
  std::size_t line() const { return record_line_; }

 private:
  std::string read_cell();

  std::string_view text_;
  char separator_;
  std::size_t line_ = 1;
  std::size_t record_line_ = 0;
};

}  // namespace sdpa
