#include "report/cache_tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/dtype.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

Table cache_table(const CacheComparison& comparison) {
  const auto is_complete = [&](const CacheCost& cost) { return cost.cases == comparison.cases.size(); };
  const std::vector<CacheCost>& costs = comparison.costs;
  auto base = std::ranges::find_if(costs, [&](const CacheCost& cost) {
    return is_complete(cost) && cost.cache == name_of(comparison.cases[0].problem.dtype);
  });
  if (base == costs.end()) base = std::ranges::find_if(costs, is_complete);
  Table table{{{"cache"},
               {"bits", Align::right},
               {"fastest", Align::left, 0, 2},
               {"traffic", Align::right, 0, 3},
               {"time", Align::right},
               {base == costs.end() ? "speed" : "vs " + base->cache, Align::right},
               {"kernel error", Align::right, 0, 1},
               {"total error", Align::right},
               {}}};
  for (const CacheCost& cost : costs) {
    if (!is_complete(cost)) {
      table.add({cost.cache,
                 {fmt::format("ok in {} of {}", cost.cases, count_of(comparison.cases.size(), "case")),
                  Tone::faint}});
      continue;
    }
    table.add({cost.cache,
               {fmt::format("{:.3g}", cost.bits), Tone::plain, cost.bits},
               join(cost.backends, ", "),
               {format_bytes(cost.bytes), Tone::plain, cost.bytes},
               {format_time(cost.ms), Tone::plain, cost.ms},
               {format_figure(base->ms / cost.ms) + "×", Tone::plain, base->ms / cost.ms},
               {format_error(cost.kernel_error), Tone::plain, cost.kernel_error},
               {format_error(cost.total_error), Tone::strong, cost.total_error},
               cost.is_best_for_its_bits ? "*" : ""});
  }
  return table;
}

}  // namespace

std::vector<CacheTable> cache_tables(const Results& results) {
  const bool add_up = is_of_a_model(results);
  std::vector<CacheTable> tables;
  for (const CacheComparison& comparison : compare_caches(results.rows, add_up)) {
    const Case& first = comparison.cases[0];
    tables.push_back({add_up ? fmt::format("Each cache over all calls of {}, with the largest error",
                                           count_of(comparison.cases.size(), "case"))
                             : "Each cache for " + case_label(first.name, case_id(first)),
                      cache_table(comparison)});
  }
  return tables;
}

}  // namespace sdpa
