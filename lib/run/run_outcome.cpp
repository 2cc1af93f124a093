#include "run/run_outcome.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "run/backend_specs.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

bool was_refused(const Row& row) { return row.status != Status::ok && !is_failure(row.status); }

/// The first row of each backend that ran no case. A plugin has run if it has with any of its parameters.
std::map<std::string, const Row*> idle_backends(std::span<const Row> rows) {
  std::map<std::string, const Row*> idle;
  for (const Row& row : rows) idle.try_emplace(without_parameters(row.backend), &row);
  for (const Row& row : rows) {
    if (!was_refused(row)) idle.erase(without_parameters(row.backend));
  }
  return idle;
}

}  // namespace

std::vector<std::string> shortcomings_of(std::span<const Row> rows, const Demands& demands) {
  std::vector<std::string> lines;
  if (const auto failures = std::ranges::count_if(rows, is_failure, &Row::status); failures > 0) {
    const Row& first = *std::ranges::find_if(rows, is_failure, &Row::status);
    lines.push_back(fmt::format("{} of the rows failed; the first is {} on {}: {}", failures,
                                printable(first.backend), printable(first.id), name_of(first.status)));
  }
  for (const auto& [name, row] : idle_backends(rows)) {
    const std::string why = printable(join(row->reasons, "; "));
    // Only a backend that has loaded can describe itself.
    if (demands.every_backend_loads && !row->implementation) {
      lines.push_back(fmt::format("{} could not be loaded: {}", printable(name), why));
    } else if (demands.every_plugin_runs && !is_built_in_backend(row->backend)) {
      lines.push_back(fmt::format("the plugin {} ran no case: {}", printable(name), why));
    }
  }
  if (demands.every_row_is_ok && std::ranges::any_of(rows, was_refused)) {
    lines.emplace_back("with --strict, every row must be ok");
  } else if (!rows.empty() && std::ranges::all_of(rows, was_refused)) {
    lines.emplace_back("no row ran");
  }
  return lines;
}

}  // namespace sdpa
