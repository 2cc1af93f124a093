#include "results/merge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "results/conditions.hpp"
#include "results/provenance.hpp"
#include "results/settings.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

std::string describe(const Row& row) {
  return fmt::format("{} on {}{}", printable(row.backend),
                     row.item.name.empty() ? "" : in_quotes(row.item.name) + " ", printable(row.id));
}

/// Shards may run on other GPUs and other machines.
Settings sweep_settings(const NamedResults& part) {
  Settings settings = settings_of(part.results);
  if (!settings.contains("sweep_hash")) {
    throw InputError(
        fmt::format("{} does not say which sweep it is part of; merge results folders or their JSON, not CSV",
                    printable(part.label)));
  }
  for (const char* name : {"shard.index", "shard.count", "device", "threads"}) settings.erase(name);
  return settings;
}

/// Reading has dropped the keys that this release does not know, so the merged file would lack them.
void refuse_newer(const NamedResults& part) {
  std::vector<Environment> environments = part.results.shards;
  environments.push_back(part.results.environment);
  for (const Environment& environment : environments) {
    if (!is_newer_release(environment.sdpa_bench)) continue;
    throw InputError(fmt::format("{} was {} to merge it without loss", printable(part.label),
                                 upgrade_advice(environment.sdpa_bench)));
  }
}

void warn_of_mixed_kernels(const std::vector<Row>& rows, std::vector<std::string>& warnings) {
  std::map<std::string, std::vector<std::string>> by_backend;
  for (const Row& row : rows) {
    std::vector<std::string>& seen = by_backend[row.backend];
    const std::string implementation = row.implementation.value_or("");
    if (std::ranges::find(seen, implementation) != seen.end()) continue;
    if (!seen.empty())
      warnings.push_back("the rows differ in " + implementation_change(row.backend, seen[0], implementation));
    seen.push_back(implementation);
  }
}

void check_one_sweep(const std::vector<NamedResults>& parts, std::vector<std::string>& warnings) {
  const Settings first = sweep_settings(parts[0]);
  for (const NamedResults& part : parts) {
    if (const auto lines = differences(first, sweep_settings(part)); !lines.empty()) {
      throw InputError(
          fmt::format("{} and {} are not shards of one sweep; they differ in\n  {}\n`plot` and `report` take "
                      "unrelated runs as they are",
                      printable(parts[0].label), printable(part.label), join(lines, "\n  ")));
    }
    for (const std::string& line :
         changes_within_a_run(parts[0].results.environment, part.results.environment)) {
      warnings.push_back(
          fmt::format("{} and {} differ in {}", printable(parts[0].label), printable(part.label), line));
    }
  }
}

/// Which shards were not given, or did not finish.
std::vector<std::string> absent_shards(const std::vector<NamedResults>& parts) {
  constexpr std::int64_t most_shards = 100'000;
  std::vector<std::string> lines;
  std::set<std::string> given;
  std::set<std::string> counts;
  for (const NamedResults& part : parts) {
    const Settings settings = settings_of(part.results);
    given.insert(setting(settings, "shard.index"));
    counts.insert(setting(settings, "shard.count"));
    if (part.results.complete) continue;
    lines.push_back(printable(part.label) +
                    (settings.contains("shard.index")
                         ? " did not finish; `run --resume` continues it"
                         : " is a merge that lacks rows; merge it with the shards that have them"));
  }
  const std::int64_t count = counts.size() == 1 ? parse_integer(*counts.begin()).value_or(0) : 0;
  for (std::int64_t index = 0; index < std::min(count, most_shards); ++index) {
    if (!given.contains(std::to_string(index)))
      lines.push_back(fmt::format("shard {}/{} is missing", index, count));
  }
  return lines;
}

/// Nothing is stored of a row that never ran, so it goes by its place in the sweep.
std::vector<std::string> missing_rows(const std::vector<Row>& rows, std::int64_t total) {
  std::vector<std::string> lines;
  const Row* previous = nullptr;
  const auto look_before = [&](std::int64_t end) {
    const std::int64_t first = previous == nullptr ? 0 : previous->index;
    const std::int64_t count = end - first - (previous == nullptr ? 0 : 1);
    if (count <= 0) return;
    lines.push_back(fmt::format(
        "missing: {} of {}, {}",
        count == 1 ? fmt::format("row {}", end) : fmt::format("rows {} to {}", end - count + 1, end), total,
        previous == nullptr ? "at the start" : "after " + describe(*previous)));
  };
  for (const Row& row : rows) {
    look_before(row.index);
    previous = &row;
  }
  look_before(total);
  return lines;
}

/// What all shards have in common, so that no shard's machine passes for the whole run's.
Environment common_environment(const std::vector<Environment>& shards) {
  Environment common = shards[0];
  std::set<std::string> devices;
  for (const Environment& shard : shards) {
    devices.insert(shard.device);
    common.emulated = common.emulated || shard.emulated;
    if (shard.threads != common.threads) common.threads = 0;
    std::erase_if(common.details,
                  [&](const auto& entry) { return setting(shard.details, entry.first) != entry.second; });
  }
  common.device = join({devices.begin(), devices.end()}, " + ");
  return common;
}

}  // namespace

Merged merge_results(std::vector<NamedResults> parts) {
  Merged merged;
  std::ranges::for_each(parts, refuse_newer);
  check_one_sweep(parts, merged.warnings);
  Results& whole = merged.results;
  whole.config = config_without(parts[0].results.config, "shard");

  std::map<std::int64_t, std::pair<Row*, const NamedResults*>> by_index;
  std::vector<std::string> doubled;
  for (NamedResults& part : parts) {
    std::vector<Environment>& shards = part.results.shards;
    if (shards.empty()) shards.push_back(part.results.environment);
    for (Row& row : part.results.rows) {
      row.shard = std::ssize(whole.shards) + std::min(row.shard.value_or(0), std::ssize(shards) - 1);
      const auto [place, is_first] = by_index.try_emplace(row.index, &row, &part);
      if (is_first) continue;
      doubled.push_back(fmt::format("doubled: {}; kept from {}, dropped from {}", describe(row),
                                    printable(place->second.second->label), printable(part.label)));
    }
    whole.shards.insert(whole.shards.end(), shards.begin(), shards.end());
  }
  for (const auto& [index, source] : by_index) whole.rows.push_back(std::move(*source.first));
  whole.environment = common_environment(whole.shards);
  if (whole.environment.threads == 0) whole.config = config_without(whole.config, "threads");
  warn_of_mixed_kernels(whole.rows, merged.warnings);

  const auto missing =
      missing_rows(whole.rows, parse_integer(setting(settings_of(whole), "sweep_rows")).value_or(0));
  whole.complete = missing.empty();
  if (!whole.complete) merged.faults = absent_shards(parts);
  merged.faults.insert(merged.faults.end(), missing.begin(), missing.end());
  merged.faults.insert(merged.faults.end(), doubled.begin(), doubled.end());
  return merged;
}

}  // namespace sdpa
