// A history as a table, JSON or Markdown.
#pragma once

#include "report/style.hpp"
#include "results/compare/history.hpp"

namespace sdpa {

enum class HistoryFormat : std::uint8_t { table, json, markdown };

std::string render_history(const std::vector<NamedResults>& runs, const std::vector<Trend>& trends,
                           HistoryFormat format, TerminalStyle style);

/// Its --label, or else its folder's name.
std::string run_name(const NamedResults& run);

}  // namespace sdpa
