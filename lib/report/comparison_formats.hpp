// A comparison as a table, JSON, Markdown or JUnit XML.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/table.hpp"
#include "results/compare/comparison.hpp"

namespace sdpa {

enum class ComparisonFormat : std::uint8_t { table, json, markdown, junit };
/// In the order of the enumeration.
const std::vector<std::string>& comparison_format_names();

std::string render_comparison(const Comparison& comparison, ComparisonFormat format, TerminalStyle style);

/// One line for each row, with its case and its note.
Table comparison_table(std::span<const ComparedRow> rows);

/// "Failed: 1 slower, 3 same (threshold 5%)".
std::string describe_outcome(const Comparison& comparison);
/// "+12.3%", from a ratio of 1.123.
std::string format_change(std::optional<double> ratio);
std::string format_interval(const Finding& finding);
std::string verdict_label(Verdict verdict);
Tone tone_of(Verdict verdict);

}  // namespace sdpa
