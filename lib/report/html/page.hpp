// The parts of an HTML page. Whatever is passed as text is escaped here.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/table.hpp"

namespace sdpa {

struct Section {
  const char* id;
  const char* title;
  std::string html;  ///< A section without any is left out.
};

std::string html_element(std::string_view tag, std::string_view text, std::string_view classes = "");
/// Sortable. `picture`, if given, makes the markup of one more cell for each row, by its position.
std::string html_table(const Table& table, const std::function<std::string(std::size_t)>& picture = {});
std::string html_chart(const std::string& svg);

/// It loads nothing from anywhere.
std::string html_page(const std::string& title, const std::vector<std::string>& subtitles,
                      const std::vector<Section>& sections);

}  // namespace sdpa
