#include "results/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

bool is_clearly_slower(const Timing& other, const Timing& best) {
  if (other.mean_ms >= 4 * best.mean_ms) return true;  // However noisy either is.
  const std::size_t count = best.samples_ms.size();
  if (count < 2 || other.samples_ms.size() != count) {
    // One repetition gives no interval; the iterations' spread is then all there is to go by.
    const double least = other.ci95_ms ? (*other.ci95_ms)[0] : other.mean_ms - 2 * other.std_ms.value_or(0);
    return least > (best.ci95_ms ? (*best.ci95_ms)[1] : best.mean_ms + 2 * best.std_ms.value_or(0));
  }
  // Repetitions are interleaved across backends, so a pair shares the machine's state.
  const auto loses_by = [&](const auto& average, double margin) {
    std::vector<double> log_ratios(count);
    for (std::size_t i = 0; i < count; ++i)
      log_ratios[i] = log_time(average(other.samples_ms[i])) - log_time(average(best.samples_ms[i]));
    const auto pairs = static_cast<double>(count);
    const double reach =
        student_critical_value(0.025, pairs - 1) * std::sqrt(variance_of(log_ratios) / pairs);
    // Winning five repetitions of five by half again is no tie, even if one of them blows up the variance.
    return (count >= 5 && std::ranges::min(log_ratios) > std::log(1.5)) ||
           mean_of(log_ratios) > std::log(margin) + reach;
  };
  // Medians ignore a minority of slow calls. Means feel other work on the machine, so they get a margin.
  return loses_by(median_of, 1) || loses_by(mean_of, 1.1);
}

}  // namespace

std::string case_key(const Row& row) { return row.id + '\n' + row.item.name; }

std::vector<std::span<const Row>> split_into_cases(std::span<const Row> rows) {
  std::vector<std::span<const Row>> cases;
  while (!rows.empty()) {
    std::size_t count = 1;
    while (count < rows.size() && rows[count].id == rows[0].id && rows[count].item.name == rows[0].item.name)
      ++count;
    cases.push_back(rows.first(count));
    rows = rows.subspan(count);
  }
  return cases;
}

bool is_timed(const Row& row) { return row.status == Status::ok && row.timing && row.timing->mean_ms > 0; }

std::optional<double> baseline_time(std::span<const Row> one_case, const std::string& baseline) {
  const auto row = std::ranges::find(one_case, baseline, &Row::backend);
  return row != one_case.end() && is_timed(*row) ? std::optional(row->timing->mean_ms) : std::nullopt;
}

std::vector<const Row*> fastest_rows(std::span<const Row> one_case) {
  std::vector<const Row*> rows;
  for (const Row& row : one_case) {
    if (is_timed(row)) rows.push_back(&row);
  }
  if (rows.empty()) return rows;
  std::ranges::stable_sort(rows, {}, [](const Row* row) { return row->timing->mean_ms; });
  const Row* const best = rows[0];
  std::erase_if(
      rows, [&](const Row* row) { return row != best && is_clearly_slower(*row->timing, *best->timing); });
  return rows;
}

const Row* runner_up(std::span<const Row> one_case, const Row& winner) {
  const Row* second = nullptr;
  for (const Row& row : one_case) {
    if (&row == &winner || !is_timed(row)) continue;
    if (second == nullptr || row.timing->mean_ms < second->timing->mean_ms) second = &row;
  }
  return second;
}

std::vector<std::pair<std::string, std::size_t>> count_wins(std::span<const Row> rows) {
  std::map<std::string, std::size_t> wins;
  std::size_t ties = 0;
  for (const auto one_case : split_into_cases(rows)) {
    const auto fastest = fastest_rows(one_case);
    if (!fastest.empty()) ++(fastest.size() == 1 ? wins[fastest[0]->backend] : ties);
  }
  std::vector<std::pair<std::string, std::size_t>> ranked(wins.begin(), wins.end());
  std::ranges::stable_sort(ranked, std::greater{}, [](const auto& entry) { return entry.second; });
  if (ties > 0) ranked.emplace_back("", ties);
  return ranked;
}

}  // namespace sdpa
