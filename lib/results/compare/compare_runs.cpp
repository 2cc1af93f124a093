#include "results/compare/compare_runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "results/compare/judge_runs.hpp"
#include "results/conditions.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

/// For each base row its partner, or null. A case that was only renamed still finds its partner.
std::vector<const Row*> match_rows(const std::vector<Row>& base, const std::vector<Row>& next) {
  std::vector<const Row*> partners(base.size());
  std::set<const Row*> taken;
  for (const bool by_name : {true, false}) {
    const auto key_of = [&](const Row& row) {
      return row.backend + '\n' + (by_name ? case_key(row) : row.id);
    };
    std::multimap<std::string, const Row*> waiting;
    for (const Row& row : next) {
      if (!taken.contains(&row)) waiting.emplace(key_of(row), &row);
    }
    for (std::size_t i = 0; i < base.size(); ++i) {
      const std::string key = key_of(base[i]);
      const auto found = waiting.lower_bound(key);
      if (partners[i] != nullptr || found == waiting.end() || found->first != key) continue;
      partners[i] = found->second;
      taken.insert(found->second);
      waiting.erase(found);
    }
  }
  return partners;
}

std::vector<std::string> obstacles(const Results& base, const Results& next,
                                   const std::vector<const Row*>& partners) {
  std::set<std::pair<const Environment*, const Environment*>> pairs;
  for (std::size_t i = 0; i < partners.size(); ++i) {
    if (partners[i] != nullptr)
      pairs.emplace(&environment_of(base.rows[i], base), &environment_of(*partners[i], next));
  }
  if (pairs.empty()) pairs.emplace(&base.environment, &next.environment);
  std::vector<std::string> lines;
  for (const auto& [before, after] : pairs) {
    for (std::string& line : differences(Conditions(*before, base.config), Conditions(*after, next.config))) {
      if (std::ranges::find(lines, line) == lines.end()) lines.push_back(std::move(line));
    }
  }
  return lines;
}

std::vector<std::string> check_comparable(const NamedResults& base, const NamedResults& next,
                                          const std::vector<const Row*>& partners, bool ignore_environment) {
  std::vector<std::string> warnings;
  for (const NamedResults* run : {&base, &next}) {
    if (std::ranges::any_of(run->results.rows,
                            [](const Row& row) { return is_timed(row) && row.timing->samples_ms.empty(); })) {
      throw InputError(
          fmt::format("{} has no samples, as a CSV file has none; compare the results folder or its JSON",
                      printable(run->label)));
    }
    if (!run->results.complete) warnings.push_back(run->label + " is a run that did not finish");
  }
  const std::vector<std::string> lines = obstacles(base.results, next.results, partners);
  if (!lines.empty() && !ignore_environment) {
    throw InputError(
        fmt::format("{} and {} cannot be compared, because they differ in\n  {}\nPass --ignore-environment "
                    "to compare them anyway",
                    printable(base.label), printable(next.label), join(lines, "\n  ")));
  }
  for (const auto& group :
       {lines, differences(settings_of(base.results), settings_of(next.results), {"seed"}),
        differences(settings_of(base.results.environment), settings_of(next.results.environment),
                    {"instruction_set", "compiler", "driver"})}) {
    for (const std::string& line : group) warnings.push_back("the runs differ in " + line);
  }
  return warnings;
}

ComparedRow unmatched(const Row& row, Verdict verdict) {
  ComparedRow compared{
      .id = row.id, .name = row.item.name, .backend = row.backend, .finding = {.verdict = verdict}};
  if (is_timed(row))
    (verdict == Verdict::missing ? compared.base_ms : compared.new_ms) = row.timing->median_ms;
  if (row.status != Status::ok) compared.finding.note = name_of(row.status);
  if (verdict == Verdict::added) compared.new_status = row.status;
  return compared;
}

}  // namespace

Comparison compare_runs(const NamedResults& base, const NamedResults& next, const CompareOptions& options) {
  const std::vector<Row>& rows = base.results.rows;
  const std::vector<const Row*> partners = match_rows(rows, next.results.rows);
  Comparison comparison{base.label, next.label, options.threshold, options.strict};
  comparison.warnings = check_comparable(base, next, partners, options.ignore_environment);

  const auto both_timed = [&](std::size_t i) {
    return partners[i] != nullptr && is_timed(rows[i]) && is_timed(*partners[i]);
  };
  std::vector<const Timing*> base_times;
  std::vector<const Timing*> new_times;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!both_timed(i)) continue;
    base_times.push_back(&*rows[i].timing);
    new_times.push_back(&*partners[i]->timing);
  }
  const RunRules rules = rules_for(options.threshold, base_times, new_times);

  // A run stores its --tolerance among its settings, and a kernel's own only in the rows.
  const Settings settings = settings_of(next.results);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const bool tolerance_is_granted = settings.contains("tolerance." + rows[i].backend);
    const Finding by_time = both_timed(i) ? judge_runs(*rows[i].timing, *partners[i]->timing, rules)
                                          : Finding{.note = "not timed"};
    comparison.add(partners[i] == nullptr ? unmatched(rows[i], Verdict::missing)
                                          : compare_rows(rows[i], *partners[i], by_time,
                                                         {comparison.threshold, tolerance_is_granted}));
  }
  const std::set<const Row*> matched(partners.begin(), partners.end());
  for (const Row& row : next.results.rows) {
    if (!matched.contains(&row)) comparison.add(unmatched(row, Verdict::added));
  }
  return comparison;
}

}  // namespace sdpa
