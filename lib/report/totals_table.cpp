#include "report/totals_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "backends/applicable.hpp"
#include "report/wording.hpp"
#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// A mix of backends, or a longer run, is more trouble, so it is named only if it may gain this much.
constexpr double worthwhile_gain = 1.05;

/// Cases that share a line.
using CaseGroup = std::vector<std::span<const Row>>;

/// The label of the case with these words for its lengths, and without its tensors.
std::string label_with_lengths(Case item, const std::string& lengths) {
  item.tensors_hash.clear();
  item.mask_mod = mask_name(item);
  const bool is_ragged = std::exchange(item.problem.ragged, std::nullopt).has_value();
  std::vector<std::string> words = split(case_id(item), ' ');
  words.erase(words.begin() + 3);
  words[2] = lengths;
  if (is_ragged) words.emplace_back("ragged");
  return case_label(item.name, join(words, " "));
}

std::vector<CaseGroup> groups_of(std::span<const Row> rows) {
  const auto cases = split_into_cases(rows);
  std::vector<CaseGroup> groups;
  std::map<std::string, std::size_t> places;
  for (const auto one_case : cases) {
    const Case& item = one_case[0].item;
    const std::string key = cases.size() <= most_cases_shown_apart
                                ? case_key(one_case[0])
                                : label_with_lengths(item, item.problem.seq_len == 1 ? "one query" : "more");
    const auto [place, is_new] = places.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(one_case);
  }
  return groups;
}

std::string group_label(const CaseGroup& group) {
  if (group.size() == 1) return case_label(group[0][0]);
  const auto range = [&](std::int64_t Problem::* length) {
    const auto of = [=](std::span<const Row> one_case) { return one_case[0].item.problem.*length; };
    const auto [least, most] = std::ranges::minmax(group, {}, of);
    return of(least) == of(most) ? std::to_string(of(most)) : fmt::format("{}–{}", of(least), of(most));
  };
  const std::string lengths = fmt::format("q{} kv{}", range(&Problem::seq_len), range(&Problem::kv_len));
  return fmt::format("{} ({} cases)", label_with_lengths(group[0][0].item, lengths), group.size());
}

std::int64_t calls_of(const CaseGroup& group) {
  std::int64_t calls = 0;
  for (const auto one_case : group) calls += std::min(one_case[0].item.calls, INT64_MAX - calls);
  return calls;
}

/// The mean over the group's calls. It is marked if it wins every case.
Cell time_cell(const CaseGroup& group, const std::string& backend) {
  double ms = 0;
  bool wins = true;
  for (const auto one_case : group) {
    const auto row = std::ranges::find(one_case, backend, &Row::backend);
    if (row == one_case.end()) return not_measured;
    if (!is_timed(*row))
      return {row->status == Status::ok ? not_measured : status_label(row->status), tone_of(row->status)};
    wins = wins && std::ranges::count(fastest_rows(one_case), &*row) > 0;
    ms += row->timing->mean_ms * static_cast<double>(row->item.calls);
  }
  ms /= static_cast<double>(calls_of(group));
  return {format_time(ms), wins ? Tone::good : Tone::plain, ms};
}

bool totals_differ(const BackendTotal& first, const BackendTotal& second) {
  return std::max(first.ms, second.ms) >= 4 * std::min(first.ms, second.ms) ||
         std::abs(first.ms - second.ms) > std::hypot(first.reach_ms, second.reach_ms);
}

std::string gain_over(double ms, const BackendTotal& base) {
  return fmt::format("{}× the speed of {}, which saves {} of {}", format_figure(base.ms / ms), base.backend,
                     format_time(base.ms - ms), format_time(base.ms));
}

std::string describe_pick(const std::vector<const BackendTotal*>& ranked, const BackendTotal* base) {
  const BackendTotal& best = *ranked[0];
  if (base != nullptr && (base == &best || !totals_differ(best, *base))) {
    std::string text = fmt::format("Keep {}: no other backend that runs every case is {}faster.",
                                   base->backend, base == &best ? "" : "clearly ");
    if (base->ms > worthwhile_gain * best.ms) {
      text += fmt::format(" {} reads {}×, but that is within the noise; raise --repetitions to settle it.",
                          best.backend, format_figure(base->ms / best.ms));
    }
    return text;
  }
  std::string text = "Pick " + best.backend;
  if (base == nullptr && ranked.size() > 1) base = ranked[1];
  text += base != nullptr ? ": " + gain_over(best.ms, *base) + "." : ", which alone runs every case.";
  if (ranked.size() > 1 && !totals_differ(best, *ranked[1]))
    text += fmt::format(" {} ties with it.", ranked[1]->backend);
  if (const Row* const row = best.least_exact; row != nullptr && row->deviation)
    text += fmt::format(" It is approximate, with a relative error of up to {}.",
                        format_error(row->deviation->relative_l2));
  if (best.prepare_ms > 0)
    text += fmt::format(" Preparing for every call would add {}.", format_time(best.prepare_ms));
  return text;
}

/// Attention's share was measured with what PyTorch chooses, so only a gain over that can be carried over.
std::string describe_program(const Settings& settings, const BackendTotal& best, const BackendTotal* base) {
  std::string text;
  const auto share = parse_number(setting(settings, "attention_share"));
  if (share && base != nullptr && base->backend == "torch:auto") {
    text = fmt::format("Attention is {}% of the program's time", format_figure(100 * *share));
    const double saved = *share * (1 - best.ms / base->ms);
    text += base == &best || !totals_differ(best, *base)
                ? ". "
                : fmt::format(", so the whole program would be about {}× as fast. ",
                              format_figure(1 / (1 - saved)));
  }
  const bool names_it = &best != base && is_applicable(best.backend);
  return text + fmt::format("Measure it in the program: sdpa-bench try {}-- COMMAND",
                            names_it ? "--backends " + best.backend + " " : "");
}

}  // namespace

bool is_of_a_model(const Results& results) {
  return std::ranges::any_of(results.rows, [](const Row& row) { return row.item.calls > 1; }) ||
         !setting(settings_of(results), "program").empty();
}

Table totals_table(std::span<const Row> rows, const Totals& totals, const std::string& baseline) {
  Table table{{{"case"}, {"calls", Align::right}}};
  for (const BackendTotal& total : totals.backends)
    table.columns.push_back(
        {total.least_exact != nullptr ? marked_name(*total.least_exact) : total.backend, Align::right});
  const auto add_line = [&](Cell title, std::string calls,
                            const std::function<Cell(const BackendTotal&)>& cell) {
    std::vector<Cell> cells{std::move(title), std::move(calls)};
    std::ranges::transform(totals.backends, std::back_inserter(cells), cell);
    table.add(std::move(cells));
  };
  for (const CaseGroup& group : groups_of(rows)) {
    add_line(group_label(group), std::to_string(calls_of(group)),
             [&](const BackendTotal& total) { return time_cell(group, total.backend); });
  }

  add_line({"total", Tone::strong}, "", [&](const BackendTotal& total) {
    return total.cases == totals.cases
               ? Cell(format_time(total.ms), Tone::strong, total.ms)
               : Cell(fmt::format("{} of {}", total.cases, totals.cases), Tone::faint);
  });
  if (const BackendTotal* const base = totals.complete(baseline)) {
    add_line({"vs " + baseline, Tone::strong}, "", [&](const BackendTotal& total) {
      return Cell(total.cases == totals.cases ? format_figure(base->ms / total.ms) + "×" : not_measured,
                  Tone::strong);
    });
  }
  add_line({"peak memory", Tone::strong}, "", [](const BackendTotal& total) {
    return Cell(total.peak_bytes ? format_bytes(static_cast<double>(*total.peak_bytes)) : not_measured);
  });
  return table;
}

std::vector<std::string> advice_from(const Results& results, const Totals& totals,
                                     const std::string& baseline) {
  std::vector<const BackendTotal*> ranked;
  for (const BackendTotal& total : totals.backends) {
    if (total.cases == totals.cases) ranked.push_back(&total);
  }
  std::ranges::stable_sort(ranked, {}, &BackendTotal::ms);
  const BackendTotal* const base = totals.complete(baseline);

  std::vector<std::string> sentences{ranked.empty() ? "No backend runs every case."
                                                    : describe_pick(ranked, base)};
  if (ranked.empty() || ranked[0]->ms > worthwhile_gain * totals.best_mix_ms + ranked[0]->reach_ms) {
    sentences.push_back(fmt::format("The fastest backend of each case would take {} in all{}.",
                                    format_time(totals.best_mix_ms),
                                    base != nullptr ? ": " + gain_over(totals.best_mix_ms, *base) : ""));
  }
  if (totals.cases_left_out > 0)
    sentences.push_back(
        fmt::format("The totals leave out {} that no backend ran.", count_of(totals.cases_left_out, "case")));
  if (const Settings settings = settings_of(results);
      !ranked.empty() && !setting(settings, "program").empty())
    sentences.push_back(describe_program(settings, *ranked[0], totals.cases_left_out == 0 ? base : nullptr));
  return sentences;
}

}  // namespace sdpa
