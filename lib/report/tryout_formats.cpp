#include "report/tryout_formats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/dtype.hpp"
#include "report/markup.hpp"
#include "report/wording.hpp"
#include "support/private_text.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// Less is not worth another dependency.
constexpr double least_useful_speedup = 1.02;
/// A candidate that drifts further is never the pick. The error counts where there are no logits.
constexpr double most_kl = 0.01, most_relative_l2 = 0.05;

bool drifts_too_far(const Drift& drift) {
  return drift.kl ? !(*drift.kl <= most_kl) : !(drift.relative_l2.value_or(0) <= most_relative_l2);
}

std::string seconds_text(std::optional<double> seconds) { return seconds ? format_time(1e3 * *seconds) : ""; }

std::string drift_text(const Drift& drift) {
  if (drift.kl) return fmt::format("a KL divergence of {}", format_error(drift.kl));
  return drift.relative_l2 ? "a relative error of " + format_error(drift.relative_l2)
                           : "a drift that is not known";
}

Table candidates_table(const Tryout& tryout) {
  Table table{{{"candidate"},
               {"time", Align::right},
               {"speed-up", Align::right},
               {"95% interval", Align::right},
               {"attention", Align::right},
               {"cache", Align::right},
               {"routed", Align::right, 0, 1},
               {"KL", Align::right},
               {"top token", Align::right},
               {"rel. error", Align::right, 0, 2}}};
  const auto size = [](std::optional<double> bytes) { return bytes ? format_bytes(*bytes) : ""; };
  const auto error = [](std::optional<double> value) { return value ? format_error(value) : ""; };
  table.add({"unchanged", seconds_text(tryout.seconds), "", "", seconds_text(tryout.attention_seconds),
             size(tryout.cache_bytes), "", "", "", ""});
  for (const CandidateOutcome& outcome : tryout.candidates) {
    const auto& speedup = outcome.speedup;
    const Drift& drift = outcome.drift;
    const Tone tone = drifts_too_far(drift) ? Tone::warning : Tone::plain;
    table.add({outcome.candidate.label(),
               outcome.has_failed ? Cell("failed", Tone::bad) : Cell(seconds_text(outcome.seconds)),
               speedup ? format_figure(speedup->ratio) + "×" : "",
               speedup && speedup->ci95 ? fmt::format("{} to {}", format_figure((*speedup->ci95)[0]),
                                                      format_figure((*speedup->ci95)[1]))
                                        : "",
               seconds_text(outcome.attention_seconds),
               size(outcome.cache_bytes),
               outcome.has_failed
                   ? ""
                   : fmt::format("{} of {}", outcome.calls_routed, outcome.calls_routed + outcome.calls_left),
               {error(drift.kl), tone},
               drift.top1_agreement ? fmt::format("{:.1f}%", 100 * *drift.top1_agreement) : "",
               {error(drift.relative_l2), tone}});
  }
  remove_empty_columns(table);
  return table;
}

std::string plugin_word(const PluginArgument& plugin) {
  return (plugin.file.starts_with('/') ? shareable_path(plugin.file) : plugin.file) +
         (plugin.function.empty() ? "" : ":" + plugin.function);
}

std::string cache_flags(const CacheForm& cache) {
  return fmt::format(" --kv-dtype {}{}{}", name_of(cache.keys),
                     cache.values == cache.keys ? "" : fmt::format(" --v-dtype {}", name_of(cache.values)),
                     cache.is_rotated ? " --kv-rotation" : "");
}

std::string applying_line(const Candidate& candidate) {
  return fmt::format("sdpa-bench apply --{} {}{} -- COMMAND", candidate.plugin ? "plugin" : "backend",
                     shell_word(candidate.plugin ? plugin_word(*candidate.plugin) : candidate.backends),
                     candidate.cache ? cache_flags(*candidate.cache) : "");
}

struct Advice {
  std::string sentence;
  std::string command;
};

std::optional<double> share_of_attention(const Tryout& tryout) {
  if (!tryout.seconds || !tryout.attention_seconds) return std::nullopt;
  return std::min(*tryout.attention_seconds / *tryout.seconds, 1.0);
}

Advice advice_on_speed(const std::vector<const CandidateOutcome*>& outcomes, std::optional<double> share) {
  const CandidateOutcome *best = nullptr, *undecided = nullptr, *inexact = nullptr;
  const auto keep_faster = [](const CandidateOutcome*& kept, const CandidateOutcome* other) {
    if (kept == nullptr || other->speedup->ratio > kept->speedup->ratio) kept = other;
  };
  for (const CandidateOutcome* outcome : outcomes) {
    if (!outcome->speedup || outcome->speedup->ratio < least_useful_speedup) continue;
    const bool is_clear = outcome->speedup->ci95 && (*outcome->speedup->ci95)[0] > 1;
    keep_faster(drifts_too_far(outcome->drift) ? inexact : is_clear ? best : undecided, outcome);
  }
  if (best != nullptr) {
    return {fmt::format("Pick {}: the program runs {}× as fast, with {}.", best->candidate.name(),
                        format_figure(best->speedup->ratio), drift_text(best->drift)),
            applying_line(best->candidate)};
  }
  if (std::ranges::none_of(outcomes, [](const CandidateOutcome* one) { return one->speedup.has_value(); }))
    return {"Nothing is worth applying on this evidence: no candidate has a speed-up to show."};
  std::string sentence = "Nothing is worth applying: no candidate is clearly faster with the same output.";
  if (undecided != nullptr && share && undecided->speedup->ratio * (1 - *share) > 1) {
    sentence += fmt::format(" {} reads {}×, which is noise: attention's share allows at most {}×.",
                            undecided->candidate.name(), format_figure(undecided->speedup->ratio),
                            format_figure(1 / (1 - *share)));
  } else if (undecided != nullptr) {
    sentence += fmt::format(" {} reads {}×, but that is within the noise; raise --runs to settle it.",
                            undecided->candidate.name(), format_figure(undecided->speedup->ratio));
  }
  if (inexact != nullptr)
    sentence += fmt::format(" {} has {}.", inexact->candidate.name(), drift_text(inexact->drift));
  return {sentence};
}

Advice advice_on_caches(const std::vector<const CandidateOutcome*>& outcomes, double plain_bytes) {
  const CandidateOutcome* best = nullptr;
  bool has_figures = false;
  const auto rank = [](const CandidateOutcome* one) {
    return std::pair(one->cache_bytes, one->drift.relative_l2);
  };
  for (const CandidateOutcome* outcome : outcomes) {
    if (!outcome->drift.relative_l2 || !outcome->cache_bytes) continue;
    has_figures = true;
    if (drifts_too_far(outcome->drift) || *outcome->cache_bytes >= plain_bytes) continue;
    if (best == nullptr || rank(outcome) < rank(best)) best = outcome;
  }
  if (!has_figures) return {"Nothing is worth applying on this evidence: no cache type has a drift to show."};
  if (best == nullptr) {
    return {
        fmt::format("No cache type is worth it: none is smaller and within a KL divergence of {} or, without "
                    "logits, a relative error of {}.",
                    most_kl, most_relative_l2)};
  }
  return {fmt::format(
              "Pick {}: the cache is {:.0f}% of its size, with {}. This gives the program that output, "
              "though it still keeps its own cache:",
              best->candidate.cache->name(), 100 * *best->cache_bytes / plain_bytes, drift_text(best->drift)),
          applying_line(best->candidate)};
}

Advice advice_of(const Tryout& tryout) {
  std::vector<const CandidateOutcome*> outcomes;
  outcomes.reserve(tryout.candidates.size());
  for (const CandidateOutcome& outcome : tryout.candidates) outcomes.push_back(&outcome);
  return outcomes[0]->candidate.cache ? advice_on_caches(outcomes, tryout.cache_bytes.value_or(0))
                                      : advice_on_speed(outcomes, share_of_attention(tryout));
}

std::string tryout_heading(const Tryout& tryout) {
  const auto share = share_of_attention(tryout);
  if (!share) return "The program's time is not known.";
  return fmt::format("Attention takes {}% of the {} that the program spends in its modules.",
                     format_figure(100 * *share), seconds_text(tryout.seconds));
}

}  // namespace

std::string tryout_table(const Tryout& tryout, TerminalStyle style) {
  const Advice advice = advice_of(tryout);
  return paragraph(tryout_heading(tryout), Tone::strong, style) +
         render_table(candidates_table(tryout), style, 2) +
         paragraph("→ " + advice.sentence, Tone::plain, style, 2) +
         (advice.command.empty() ? "" : "    " + paint(advice.command, Tone::strong, style) + '\n');
}

std::string tryout_markdown(const Tryout& tryout) {
  const Advice advice = advice_of(tryout);
  return fmt::format("{}\n\n{}\n{}\n{}", tryout_heading(tryout), markdown_table(candidates_table(tryout)),
                     escape_markdown(advice.sentence),
                     advice.command.empty() ? "" : "\n    " + printable(advice.command) + '\n');
}

std::string tryout_json(const Tryout& tryout) {
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  Json candidates = Json::array();
  for (const CandidateOutcome& outcome : tryout.candidates) {
    const auto& speedup = outcome.speedup;
    const auto& cache = outcome.candidate.cache;
    Json& entry = candidates.emplace_back(Json{{"backend", outcome.candidate.name()},
                                               {"kv_dtype", cache ? Json(name_of(cache->keys)) : Json()},
                                               {"seconds", or_null(outcome.seconds)},
                                               {"speedup", speedup ? Json(speedup->ratio) : Json()},
                                               {"ci95", speedup ? or_null(speedup->ci95) : Json()},
                                               {"calls_routed", outcome.calls_routed},
                                               {"calls_left", outcome.calls_left},
                                               {"kl", or_null(outcome.drift.kl)},
                                               {"top1_agreement", or_null(outcome.drift.top1_agreement)},
                                               {"relative_l2", or_null(outcome.drift.relative_l2)}});
    if (!cache) continue;
    entry["v_dtype"] = name_of(cache->values);
    entry["kv_rotation"] = cache->is_rotated;
    entry["cache_bytes"] = or_null(outcome.cache_bytes);
    entry["attention_seconds"] = or_null(outcome.attention_seconds);
  }
  Json root{{"seconds", or_null(tryout.seconds)}, {"attention_share", or_null(share_of_attention(tryout))}};
  if (tryout.candidates[0].candidate.cache) {
    root["cache_bytes"] = or_null(tryout.cache_bytes);
    root["attention_seconds"] = or_null(tryout.attention_seconds);
  }
  root["candidates"] = std::move(candidates);
  return dump_json(root, 2) + '\n';
}

std::vector<std::string> tryout_notes(const Tryout& tryout) {
  std::vector<std::string> notes = tryout.notes;
  for (const CandidateOutcome& outcome : tryout.candidates) {
    for (const std::string& note : outcome.notes)
      notes.push_back(fmt::format("{}: {}", printable(outcome.candidate.label()), note));
  }
  return notes;
}

}  // namespace sdpa
