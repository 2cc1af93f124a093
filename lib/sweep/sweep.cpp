#include "sweep/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t most_threads = 1024;
/// Unless the user sets a budget. More samples than this add little but size.
constexpr double most_default_iterations = 2000;

void set_device(Sweep& sweep, const FieldValue& value) {
  const std::string text = lowercase(trim(to_text(value)));
  if (text.starts_with("gpu")) {
    throw InputError(fmt::format(R"(got {}. Did you mean "cuda{}"? Accepted: auto, cpu, cuda, cuda:N)",
                                 in_quotes(text), printable(text.substr(3))));
  }
  if (text.starts_with("cuda:")) {
    const auto index = parse_integer(text.substr(5));
    if (!index || *index < 0 || *index > 1023) reject(value, "cuda:N, with a GPU's number from 0");
    sweep.device = DeviceId{DeviceKind::cuda, static_cast<int>(*index)};
    return;
  }
  const std::array<std::optional<DeviceId>, 3> devices{std::nullopt, DeviceId{}, DeviceId{DeviceKind::cuda}};
  sweep.device = devices.at(as_choice(value, {"auto", "cpu", "cuda", "cuda:N"}));
}

void set_backends(Sweep& sweep, const FieldValue& value) {
  sweep.backends = split_names(to_text(value));
  if (sweep.backends.empty()) reject(value, "at least one backend, such as flash,math");
}

void set_attention_share(Sweep& sweep, const FieldValue& value) {
  const double share = as_finite_number(value);
  if (share <= 0 || share > 1) reject(value, "a share above 0, and at most 1");
  sweep.attention_share = share;
}

double as_duration(const FieldValue& value) {
  const double milliseconds = as_finite_number(value);
  if (milliseconds < 0) reject(value, "a time in milliseconds, 0 or more");
  return milliseconds;
}

std::int64_t as_count(const FieldValue& value, std::int64_t least) {
  const std::int64_t count = as_integer(value, least);
  if (count > most_samples_in_a_row)
    reject(value, fmt::format("at most the limit of {} samples a row", most_samples_in_a_row));
  return count;
}

}  // namespace

std::int64_t TimingPlan::iterations_for(double sample_cost_ms) const {
  if (iterations) return *iterations;
  const double fitting = budget_ms / static_cast<double>(repetitions) / std::max(sample_cost_ms, 1e-6);
  const double most = has_own_budget ? most_samples_in_a_row : most_default_iterations;
  return std::min(static_cast<std::int64_t>(std::clamp(std::round(fitting), 1.0, most)),
                  most_samples_in_a_row / repetitions);
}

const std::vector<Setting>& sweep_settings() {
  using Value = const FieldValue&;
  static const std::vector<Setting> settings{
      {"title", false, [](Sweep& sweep, Value value) { sweep.title = to_text(value); }},
      {"description", false, [](Sweep& sweep, Value value) { sweep.description = to_text(value); }},
      {"program", false, [](Sweep& sweep, Value value) { sweep.program = to_text(value); }},
      {"attention_share", false, set_attention_share},
      {"backends", false, set_backends},
      {"device", false, set_device},
      {"threads", false,
       [](Sweep& sweep, Value value) { sweep.threads = as_integer(value, 1, most_threads); }},
      {"seed", false,
       [](Sweep& sweep, Value value) { sweep.seed = static_cast<std::uint64_t>(as_integer(value, 0)); }},
      {"warmup", true, [](Sweep& sweep, Value value) { sweep.timing.warmup = as_count(value, 0); }},
      {"warmup_ms", true, [](Sweep& sweep, Value value) { sweep.timing.warmup_ms = as_duration(value); }},
      {"iterations", true,
       [](Sweep& sweep, Value value) {
         sweep.timing.iterations = is_off(value) ? std::nullopt : std::optional(as_count(value, 1));
       }},
      {"budget_ms", true,
       [](Sweep& sweep, Value value) {
         sweep.timing.budget_ms = as_duration(value);
         sweep.timing.has_own_budget = true;
       }},
      {"repetitions", true, [](Sweep& sweep, Value value) { sweep.timing.repetitions = as_count(value, 1); }},
      {"cache", true,
       [](Sweep& sweep, Value value) {
         sweep.timing.cache = static_cast<CacheMode>(as_choice(value, {"warm", "cold"}));
       }},
      {"cuda_graph", true, [](Sweep& sweep, Value value) { sweep.timing.cuda_graph = as_boolean(value); }},
      {"timer", true,
       [](Sweep& sweep, Value value) {
         sweep.timing.timer = static_cast<TimerKind>(as_choice(value, {"events", "cupti"}));
       }},
  };
  return settings;
}

const Setting* find_setting(std::string_view name) {
  const auto found = std::ranges::find(sweep_settings(), name, &Setting::name);
  return found == sweep_settings().end() ? nullptr : &*found;
}

void check_settings(const Sweep& sweep) {
  const TimingPlan& timing = sweep.timing;
  if (timing.iterations.value_or(1) * timing.repetitions <= most_samples_in_a_row) return;
  throw InputError(
      fmt::format("{} iterations in each of {} repetitions is past the limit of {} samples a row",
                  *timing.iterations, timing.repetitions, most_samples_in_a_row));
}

}  // namespace sdpa
