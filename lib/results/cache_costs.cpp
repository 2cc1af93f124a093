#include "results/cache_costs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/dtype.hpp"
#include "results/ranking.hpp"

namespace sdpa {
namespace {

double bits_per_value(const Problem& problem) {
  const std::int64_t own_values = problem.shared_kv ? 0 : problem.value_dim;
  const std::int64_t bytes =
      bytes_of(problem.cache_dtype(), problem.head_dim) + bytes_of(problem.value_dtype(), own_values);
  return 8 * static_cast<double>(bytes) / static_cast<double>(problem.head_dim + own_values);
}

void mark_best_for_their_bits(CacheComparison& comparison) {
  const auto is_known = [&](const CacheCost& cost) {
    return cost.cases == comparison.cases.size() && cost.total_error;
  };
  for (CacheCost& cost : comparison.costs) {
    cost.is_best_for_its_bits =
        is_known(cost) && std::ranges::none_of(comparison.costs, [&](const CacheCost& other) {
          return is_known(other) && other.bits <= cost.bits && other.total_error < cost.total_error;
        });
  }
}

void add_to_cost(std::vector<CacheCost>& costs, std::span<const Row> one_case, bool weighted) {
  const std::string cache = cache_name(one_case[0].item.problem);
  auto cost = std::ranges::find(costs, cache, &CacheCost::cache);
  if (cost == costs.end()) cost = costs.insert(cost, {cache});
  const auto fastest = fastest_rows(one_case);
  if (fastest.empty()) return;
  const Row& row = *fastest[0];
  const double calls = weighted ? static_cast<double>(row.item.calls) : 1;
  if (std::ranges::count(cost->backends, row.backend) == 0) cost->backends.push_back(row.backend);
  ++cost->cases;
  cost->bits = std::max(cost->bits, bits_per_value(row.item.problem));
  cost->ms += calls * row.timing->mean_ms;
  cost->bytes += calls * row.bytes;
  if (row.deviation) cost->kernel_error = std::max(cost->kernel_error, row.deviation->relative_l2);
  if (const auto& total = total_deviation_of(row))
    cost->total_error = std::max(cost->total_error, total->relative_l2);
}

}  // namespace

std::string CacheForm::name() const {
  return fmt::format("{}{}{}", name_of(keys), values == keys ? "" : fmt::format("/{}", name_of(values)),
                     is_rotated ? " rotated" : "");
}

std::string cache_name(const Problem& problem) {
  const std::string cache =
      CacheForm{problem.cache_dtype(), problem.value_dtype(), problem.kv_rotation}.name();
  return is_quantised(problem.dtype) ? fmt::format("{} q, {}", name_of(problem.dtype), cache) : cache;
}

Case source_case(const Row& row) {
  Case item = row.item;
  item.problem = item.problem.unquantised();
  return item;
}

std::vector<CacheComparison> compare_caches(std::span<const Row> rows, bool add_up) {
  if (std::ranges::none_of(rows, [](const Row& row) { return row.item.problem.is_quantised(); })) return {};
  std::vector<std::vector<std::span<const Row>>> groups;
  std::map<std::string, std::size_t> places;
  for (const auto one_case : split_into_cases(rows)) {
    const Case source = source_case(one_case[0]);
    const auto [place, is_new] = places.try_emplace(case_key(source), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(one_case);
  }
  std::vector<CacheComparison> comparisons;
  for (const auto& group : groups) {
    if (group.size() < 2) continue;
    if (!add_up || comparisons.empty()) comparisons.emplace_back();
    comparisons.back().cases.push_back(source_case(group[0][0]));
    for (const auto one_case : group) add_to_cost(comparisons.back().costs, one_case, add_up);
  }
  std::ranges::for_each(comparisons, mark_best_for_their_bits);
  return comparisons;
}

}  // namespace sdpa
