#include "report/charts/chart_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/case_fields.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "results/conditions.hpp"
#include "results/ranking.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace sdpa::charts {
namespace {

/// Okabe and Ito's colours for colour-blind readers, less their yellow, which is lost on white; then some of
/// Paul Tol's.
constexpr std::array<std::string_view, 12> palette{"#0072b2", "#e69f00", "#009e73", "#444b55",
                                                   "#d55e00", "#56b4e9", "#cc79a7", "#332288",
                                                   "#999933", "#882255", "#44aa99", "#aa4499"};
constexpr std::array<std::string_view, 10> fixed_order{
    "flash",           "efficient",  "math",   "auto",        "torch:flash",
    "torch:efficient", "torch:math", "onednn", "torch:cudnn", "torch:auto"};
constexpr std::size_t always_reserved = 3;

/// A backend's colour follows from its name, and moves on only if another in the same chart has it.
std::map<std::string, std::size_t> assign_colours(const std::set<std::string>& backends) {
  std::map<std::string, std::size_t> slots;
  std::array<bool, palette.size()> taken{};
  for (std::size_t slot = 0; slot < fixed_order.size(); ++slot) {
    slots[std::string(fixed_order[slot])] = slot;
    taken[slot] = backends.contains(std::string(fixed_order[slot]));
  }
  constexpr std::size_t open_slots = palette.size() - always_reserved;
  // Libraries come before plugins, so that a plugin moves no library's colour.
  std::vector<std::string> order(backends.begin(), backends.end());
  std::ranges::stable_partition(order,
                                [](const std::string& name) { return name.find(':') != std::string::npos; });
  for (const std::string& backend : order) {
    if (slots.contains(backend)) continue;
    Hash hash;
    hash.add(backend);
    // Newcomers start among the four most distinct of the open colours.
    std::size_t offset = 1 + hash.value() % 4;
    for (std::size_t tries = 0; tries < open_slots && taken[always_reserved + offset % open_slots]; ++tries)
      ++offset;
    taken[slots[backend] = always_reserved + offset % open_slots] = true;
  }
  return slots;
}

std::vector<std::string> words_shared_by(const std::vector<const ChartCase*>& group) {
  std::vector<std::string> words = split(group[0]->first().id, ' ');
  for (const ChartCase* member : group) {
    const auto own = split(member->first().id, ' ');
    std::erase_if(words, [&](const std::string& word) { return std::ranges::count(own, word) == 0; });
  }
  const std::string mask = mask_name(group[0]->first().item);
  const auto has_mask = [&](const ChartCase* member) { return mask_name(member->first().item) == mask; };
  const bool is_shown = std::ranges::count(words, "mask_mod=" + group[0]->first().item.mask_mod) > 0;
  if (!mask.empty() && !is_shown && std::ranges::all_of(group, has_mask)) words.push_back("mask_mod=" + mask);
  return words;
}

/// For cases that no word of their ids sets apart: the options that they lack and others have, or their
/// names.
std::string what_sets_apart(const std::vector<const ChartCase*>& group, const std::vector<ChartCase>& all) {
  std::vector<std::string> words;
  for (const CaseField& field : case_fields()) {
    const FieldValue value = field.get(group[0]->first().item);
    const auto agrees = [&](const ChartCase& one_case) { return field.get(one_case.first().item) == value; };
    const bool follows_others =
        field.name == "name" || field.name == "calls" || (field.name == "scale" && !words.empty());
    if (follows_others || std::ranges::all_of(all, agrees) ||
        !std::ranges::all_of(group, [&](const ChartCase* member) { return agrees(*member); })) {
      continue;
    }
    words.push_back(fmt::format("{}={}", field.name, to_text(value).empty() ? "none" : to_text(value)));
  }
  if (!words.empty()) return join(words, " ");
  const Row& first = group[0]->first();
  return group.size() == 1 ? case_label(first)
                           : fmt::format("{} to {}", case_label(first), case_label(group.back()->first()));
}

/// Parts of one sweep under the same conditions are shown as one run.
bool are_rivals(const std::vector<NamedResults>& runs) {
  std::map<std::string, const NamedResults*> owners;
  for (const NamedResults& run : runs) {
    if (Conditions(run.results) != Conditions(runs[0].results)) return true;
    for (const Row& row : run.results.rows) {
      if (owners.try_emplace(row.backend + '\n' + case_key(row), &run).first->second != &run) return true;
    }
  }
  return false;
}

/// So that no chart shows such a backend's speed without its error.
void mark_approximate_series(ChartData& data) {
  std::map<std::size_t, double> worst;
  for (const ChartCase& one_case : data.cases) {
    for (const auto& [row, series] : one_case.entries) {
      if (row->approximate == true)
        worst[series] = std::max(worst[series], row->deviation ? row->deviation->relative_l2.value_or(0) : 0);
    }
  }
  for (const auto& [series, error] : worst)
    data.series[series].label += error > 0 ? fmt::format(" ≈ (error up to {})", format_error(error)) : " ≈";
}

std::string conditions_text(const std::vector<NamedResults>& runs) {
  std::set<std::string> distinct;
  std::vector<std::string> labelled;
  for (const NamedResults& run : runs) {
    const std::string conditions = join(conditions_of(run.results), ", ");
    distinct.insert(conditions);
    if (!conditions.empty()) labelled.push_back(run.label + ": " + conditions);
  }
  return distinct.size() == 1 ? *distinct.begin() : join(labelled, "; ");
}

}  // namespace

ChartData arrange(const std::vector<NamedResults>& runs) {
  const bool rivals = are_rivals(runs);
  std::set<std::string> backends;
  std::vector<std::string> order;
  std::map<std::string, std::set<std::size_t>> runs_of;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const Row& row : runs[run].results.rows) {
      if (backends.insert(row.backend).second) order.push_back(row.backend);
      runs_of[row.backend].insert(rivals ? run : 0);
    }
  }

  ChartData data{.conditions = conditions_text(runs),
                 .is_of_a_model = std::ranges::all_of(runs, is_of_a_model, &NamedResults::results)};
  const auto slots = assign_colours(backends);
  std::map<std::pair<std::string, std::size_t>, std::size_t> series_of;
  for (const std::string& backend : order) {
    for (const std::size_t run : runs_of[backend]) {
      series_of[{backend, run}] = data.series.size();
      data.series.push_back({backend, rivals ? backend + " · " + runs[run].label : backend,
                             palette[slots.at(backend)], slots.at(backend), run});
    }
  }

  std::map<std::string, std::size_t> case_of;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const Row& row : runs[run].results.rows) {
      const auto [place, is_new] = case_of.try_emplace(case_key(row), data.cases.size());
      if (is_new) data.cases.emplace_back();
      data.cases[place->second].entries.push_back({&row, series_of.at({row.backend, rivals ? run : 0})});
    }
  }
  mark_approximate_series(data);
  std::vector<const ChartCase*> all;
  for (ChartCase& one_case : data.cases) {
    std::ranges::stable_sort(one_case.entries, {}, &Entry::series);
    all.push_back(&one_case);
  }
  if (all.size() > 1) data.shared_words = words_shared_by(all);
  return data;
}

std::string ChartData::label_of(const std::vector<const ChartCase*>& group,
                                const std::vector<std::string>& more_words) const {
  std::vector<std::string> words = words_shared_by(group);
  std::erase_if(words, [&](const std::string& word) { return std::ranges::count(shared_words, word) > 0; });
  for (const std::string& word : more_words) {
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  }
  const std::string& name = group[0]->first().item.name;
  const bool one_name =
      std::ranges::all_of(group, [&](const ChartCase* member) { return member->first().item.name == name; });
  if (words.empty())
    return one_name && !name.empty() ? name
                                     : (group.size() == cases.size() ? "" : what_sets_apart(group, cases));
  return case_label(one_name ? name : "", join(words, " "));
}

std::string ChartData::describe(const Entry& entry, const std::string& value) const {
  const Row& row = *entry.row;
  std::vector<std::string> parts{value, caveats_of(row),
                                 row.status == Status::ok ? "" : status_label(row.status),
                                 join(row.reasons, "; ")};
  std::erase(parts, "");
  return fmt::format("{} on {}: {}", series[entry.series].label, case_label(row), join(parts, ", "));
}

}  // namespace sdpa::charts
