// Names come from users' files, and must stay text in every format.
#pragma once

#include <string>
#include <string_view>

#include "report/table.hpp"

namespace sdpa {

/// For text and attribute values in XML, SVG and HTML.
std::string escape_xml(std::string_view text);
/// Also keeps GitHub from making links, mentions and emoji of it.
std::string escape_markdown(std::string_view text);

/// Cells are escaped here. Those of a strong, good or bad tone are bold.
std::string markdown_table(const Table& table);

}  // namespace sdpa
