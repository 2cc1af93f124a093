#include "report/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "results/ranking.hpp"
#include "results/settings.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

int decimals_for(double value) {
  if (value == 0 || !std::isfinite(value)) return 0;
  // 9.996 rounds to 10.0, not to 10.00.
  return std::clamp(2 - static_cast<int>(std::floor(std::log10(std::abs(value) * 1.0005))), 0, 9);
}

/// Of the result that was looked at least.
double share_checked(const Row& row) {
  std::vector<std::optional<Deviation>> results{row.deviation, row.lse_deviation};
  if (const auto& gradients = row.gradient_deviation)
    results.insert(results.end(), {gradients->dq, gradients->dk, gradients->dv, gradients->dx});
  double share = 1;
  for (const auto& result : results) {
    if (!result || result->rows_total == 0) continue;
    const auto seen = static_cast<double>(std::max(result->rows_checked, result->rows_screened));
    share = std::min(share, seen / static_cast<double>(result->rows_total));
  }
  return share;
}

}  // namespace

std::string format_figure(double value) { return fmt::format("{:.{}f}", value, decimals_for(value)); }

std::string format_error(std::optional<double> error) {
  if (!error) return not_measured;
  if (*error == 0) return "0";
  std::string text = fmt::format("{:.1e}", *error);
  if (std::isfinite(*error) && text[text.size() - 2] == '0' && text[text.size() - 4] == 'e')
    text.erase(text.size() - 2, 1);
  return text;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

TimeUnit unit_for(double milliseconds) {
  if (milliseconds >= 999.5) return {"s", 1e-3};
  return milliseconds >= 0.9995 ? TimeUnit{"ms", 1} : TimeUnit{"µs", 1e3};
}

std::string format_time(std::optional<double> milliseconds) {
  if (!milliseconds) return not_measured;
  const TimeUnit unit = unit_for(*milliseconds);
  return fmt::format("{} {}", format_figure(*milliseconds * unit.per_millisecond), unit.name);
}

std::string format_mean_and_std(const Timing& timing, TimeUnit unit) {
  const double mean = timing.mean_ms * unit.per_millisecond;
  const int decimals = std::max(decimals_for(mean), mean < 1000 ? 1 : 0);
  if (!timing.std_ms) return fmt::format("{:.{}f} {}", mean, decimals, unit.name);
  return fmt::format("{0:.{2}f} ± {1:.{2}f} {3}", mean, *timing.std_ms * unit.per_millisecond, decimals,
                     unit.name);
}

std::string case_label(const std::string& name, const std::string& id) {
  return name.empty() ? id : name + " · " + id;
}

std::string backend_label(const Row& row) {
  const bool chose = row.selected && *row.selected != row.backend;
  return marked_name(row) + (chose ? fmt::format(" ({})", *row.selected) : "");
}

std::string marked_name(const Row& row) { return row.approximate == true ? row.backend + " ≈" : row.backend; }

std::string caveats_of(const Row& row) {
  std::vector<std::string> parts;
  if (row.approximate == true) {
    const bool has_error = row.deviation && row.deviation->relative_l2;
    parts.push_back(has_error ? "approximate: relative error " + format_error(row.deviation->relative_l2)
                              : "approximate");
  }
  if (row.prepare_ms) parts.push_back(format_time(row.prepare_ms) + " of untimed preparation");
  if (const double share = share_checked(row); share < 1 && row.status == Status::ok)
    parts.push_back(
        fmt::format("only {}% of its rows were checked", format_figure(std::min(100 * share, 99.9))));
  return join(parts, "; ");
}

std::string status_label(Status status) {
  std::string label = name_of(status);
  std::ranges::replace(label, '_', ' ');
  return label;
}

Tone tone_of(Status status) {
  if (is_failure(status)) return Tone::bad;
  return status == Status::ok ? Tone::plain : (status == Status::unsupported ? Tone::faint : Tone::warning);
}

std::string title_of(const Results& results) {
  const std::string title = setting(settings_of(results), "title");
  return title.empty() ? "Attention benchmark" : title;
}

std::vector<std::string> conditions_of(const Results& results) {
  const Environment& environment = results.environment;
  const Settings config = settings_of(results);
  std::vector<std::string> parts{environment.device};
  if (environment.emulated) parts.emplace_back("emulated, so not timed");
  if (!setting(config, "device").starts_with("cuda")) {
    if (environment.threads > 0) parts.push_back(count_of(environment.threads, "thread"));
    parts.push_back(setting(environment.details, "instruction_set"));
  }
  if (const std::string cache = setting(config, "timing.cache"); !cache.empty() && !environment.emulated) {
    parts.push_back(cache + " cache");
  }
  if (setting(config, "timing.cuda_graph") == "true") parts.emplace_back("CUDA graph");
  if (setting(config, "timing.timer") == "cupti") parts.emplace_back("kernel times from CUPTI");
  std::erase(parts, "");
  return parts;
}

std::string count_statuses(std::span<const Row> rows) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < status_names().size(); ++i) {
    const auto status = static_cast<Status>(i);
    const auto count = std::ranges::count(rows, status, &Row::status);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, status_label(status)));
  }
  return join(parts, ", ");
}

std::string describe_winner(std::span<const Row> one_case) {
  const auto fastest = fastest_rows(one_case);
  if (fastest.empty()) return "";
  if (fastest.size() > 1) {
    std::vector<std::string> names;
    for (const Row* row : std::span(fastest).first(fastest.size() - 1)) names.push_back(marked_name(*row));
    return fmt::format("{} and {} tie: the repetitions cannot tell them apart", join(names, ", "),
                       marked_name(*fastest.back()));
  }
  const Row* const second = runner_up(one_case, *fastest[0]);
  if (second == nullptr) return fastest[0]->backend + " alone gave a correct result";
  const std::string caveats = caveats_of(*fastest[0]);
  return fmt::format("{} is fastest, {}× the speed of {}{}", fastest[0]->backend,
                     format_figure(second->timing->mean_ms / fastest[0]->timing->mean_ms),
                     marked_name(*second), caveats.empty() ? "" : " (" + caveats + ")");
}

std::vector<std::string> describe_best_parameters(std::span<const Row> one_case) {
  std::map<std::string, std::vector<Row>> variants;
  for (const Row& row : one_case) {
    if (const std::string plugin = without_parameters(row.backend); plugin != row.backend)
      variants[plugin].push_back(row);
  }
  std::vector<std::string> lines;
  for (const auto& [plugin, rows] : variants) {
    std::vector<std::string> best;
    for (const Row* row : fastest_rows(rows))
      best.push_back(row->backend.substr(plugin.size() + 1, row->backend.size() - plugin.size() - 2));
    if (rows.size() < 2 || best.empty()) continue;
    lines.push_back(fmt::format(
        "best for {}: {}{}", plugin, best[0],
        best.size() == 1 ? "" : ", in a tie with " + join({best.begin() + 1, best.end()}, " and ")));
  }
  return lines;
}

std::string count_winners(std::span<const Row> rows) {
  const auto ranked = count_wins(rows);
  std::vector<std::string> parts;
  parts.reserve(ranked.size());
  for (const auto& [name, count] : ranked) {
    parts.push_back(fmt::format("{} in {}", name.empty() ? "a tie" : name,
                                parts.empty() ? count_of(count, "case") : std::to_string(count)));
  }
  return join(parts, ", ");
}

std::string mask_name(const Case& item) { return item.mask_mod.substr(0, item.mask_mod.rfind(':')); }

}  // namespace sdpa
