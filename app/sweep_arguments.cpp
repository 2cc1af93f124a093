#include "app/sweep_arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/messages.hpp"
#include "run/backend_names.hpp"
#include "support/errors.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {
namespace {

/// "4GiB", "500 MB", "1.5g" or a count of bytes. A bare letter is binary, as in Slurm and Docker.
std::int64_t parse_size(const std::string& text) {
  const std::string word = lowercase(trim(text));
  const std::size_t digits = word.find_last_of("0123456789.") + 1;
  const std::string_view unit = trim(std::string_view(word).substr(digits));
  double bytes = parse_number(word.substr(0, digits)).value_or(0);
  if (!unit.empty() && unit != "b") {
    const std::size_t prefix = std::string_view("kmgt").find(unit[0]);
    const std::string_view rest = unit.substr(1);
    const bool known =
        prefix != std::string_view::npos && (rest.empty() || rest == "b" || rest == "i" || rest == "ib");
    bytes *= known ? std::pow(rest == "b" ? 1000 : 1024, prefix + 1) : 0;
  }
  if (!(bytes >= 1 && bytes < 0x1p63)) reject(text, "a size such as 4GiB, 500MB or a number of bytes");
  return static_cast<std::int64_t>(bytes);
}

}  // namespace

void show(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void SweepArguments::add_setting(Arguments& arguments, const std::string& flag,
                                 const std::string& placeholder, const std::string& help) {
  std::string key = flag.substr(2);
  std::ranges::replace(key, '-', '_');
  arguments.value(flag, placeholder, help, [this, setting = find_setting(key)](const std::string& value) {
    Sweep scratch;
    setting->set(scratch, value);  // Now, so that a fault is reported under the flag's name.
    settings_.emplace_back(setting, value);
  });
}

void SweepArguments::add_case_flags(Arguments& arguments) {
  cases.add_to(arguments,
               "The sweep (default: quick, or the case that the flags give; `list` shows the presets)");
  arguments.value("--filter", "REGEX", "Only the cases whose name or id it matches",
                  [this](const std::string& value) { config_.filter = value; });
  add_mask_function(arguments);
}

void SweepArguments::add_backend_list(Arguments& arguments, const std::string& usual) {
  add_setting(arguments, "--backends", "A,B", "The backends (default: " + usual + ")");
  arguments.values("--plugin", "LIB.so|FILE.py:FUNCTION|MODULE:FUNCTION",
                   "A kernel of your own; NAME= in front renames it", [this](const std::string& value) {
                     parse_plugin_argument(value);
                     config_.backends.plugins.push_back(value);
                   });
  // For the Python package: one backend or plugin each time, in order, so that no comma needs escaping.
  arguments.values("--contender", "WORD", "", [this](const std::string& word) {
    if (!is_built_in_backend(word) && kind_of_backend(word) != BackendKind::unknown)
      config_.backends.plugins.push_back(word);
    contenders_.push_back(word);
  });
  arguments.values("--param", "[BACKEND.]KEY=V1,V2",
                   "A Python plugin's own keyword; each value makes a backend",
                   [this](const std::string& value) { config_.backends.add_parameter(value); });
  arguments.values("--tolerance", "[BACKEND=]ERROR",
                   "For an approximate kernel: the relative error to accept, such as 0.02",
                   [this](const std::string& value) { config_.backends.add_tolerance(value); });
}

void SweepArguments::add_mask_function(Arguments& arguments) {
  arguments.value("--mask-mod", "FILE.py:FUNCTION",
                  "A mask of your own for every case, as FlexAttention takes it",
                  [this](const std::string& value) {
                    parse_mask_argument(value);
                    config_.backends.mask_mod = value;
                  });
}

void SweepArguments::add_label(Arguments& arguments) {
  arguments.value("--label", "TEXT", "A name for this run, kept in its results",
                  [this](const std::string& value) { config_.label = value; });
}

bool SweepArguments::flagged(std::string_view setting) const {
  if (setting == "backends" && !contenders_.empty()) return true;
  return std::ranges::any_of(settings_, [&](const auto& flag) { return flag.first->name == setting; });
}

void SweepArguments::add_worker_flags(Arguments& arguments) {
  add_setting(arguments, "--device", "DEVICE", "auto (default), cpu, cuda or cuda:N");
  add_setting(arguments, "--threads", "N", "CPU threads (default: one for each core)");
  add_setting(arguments, "--seed", "N", "Of the inputs (default: 0)");
  arguments.value("--instruction-set", "NAME", "Hold our CPU kernels to one of those that `list` shows",
                  [this](const std::string& value) {
                    hold_to_instruction_set(value);
                    config_.backends.instruction_set = value;
                  });
  arguments.values("--python", "[BACKEND=]EXE",
                   "For the Python backends and plugins (default: the python3 on PATH)",
                   [this](const std::string& value) { config_.backends.add_python(value); });
  arguments.value("--timeout", "SECONDS", "For one call of a backend (default: 600)",
                  [this](const std::string& value) {
                    config_.timeout_seconds = as_finite_number(value);
                    if (config_.timeout_seconds <= 0) reject(value, "a positive number of seconds");
                  });
  arguments.value("--memory-limit", "SIZE",
                  "For a case's tensors and all that a backend takes, such as 4GiB (default: what is free)",
                  [this](const std::string& value) { config_.memory_limit = parse_size(value); });
  arguments.flag("--in-process", "Without workers or --timeout, for debuggers and profilers",
                 config_.in_process);
  arguments.flag("--quiet", "No progress or notes on standard error", quiet);
}

void SweepArguments::add_timing_flags(Arguments& arguments) {
  add_setting(arguments, "--warmup", "N", "Untimed calls, at least (default: 3)");
  add_setting(arguments, "--warmup-ms", "MS", "Time to warm up for, at least (default: 100)");
  add_setting(arguments, "--iterations", "N", "Timed calls in each repetition (default: as fit --budget-ms)");
  add_setting(arguments, "--budget-ms", "MS",
              "Time for a row's samples, without --iterations (default: 1000, or 2000 iterations if sooner)");
  add_setting(arguments, "--repetitions", "N",
              "Blocks of iterations, interleaved across backends (default: 5)");
  add_setting(arguments, "--cache", "MODE", "cold or warm (default: cold on CUDA, warm on the CPU)");
  add_setting(arguments, "--timer", "KIND", "On CUDA: events (default), or cupti for the kernels' own times");
  arguments.on_flag(
      "--cuda-graph", "Replay each call from a CUDA graph, for very short kernels",
      [this](bool on) { settings_.emplace_back(find_setting("cuda_graph"), on ? "true" : "false"); });
  arguments.value("--check", "ROWS", "In float64: sample (default; a screen covers the other rows) or all",
                  [this](const std::string& value) {
                    config_.check =
                        as_choice(value, {"sample", "all"}) == 0 ? CheckDepth::sample : CheckDepth::all;
                  });
}

Sweep SweepArguments::read_config() const {
  return cases.are_given() ? cases.read(config_.filter) : default_sweep();
}

Setup SweepArguments::resolve(Sweep given, const std::vector<std::string>& backends) const {
  RunConfig config = config_;
  if (!quiet) config.note = note;
  Sweep& sweep = config.sweep = std::move(given);
  // The flag overrides the file, where a count of iterations would otherwise win.
  if (flagged("budget_ms")) sweep.timing.iterations.reset();
  for (const auto& [setting, value] : settings_) setting->set(sweep, value);
  if (!contenders_.empty()) sweep.backends = contenders_;
  if (flagged("warmup") && sweep.timing.warmup == 0 && !flagged("warmup_ms")) sweep.timing.warmup_ms = 0;
  for (const std::string& warning : sweep.warnings) warn(warning);
  Setup setup = sdpa::resolve(std::move(config), backends);
  if (!quiet && !setup.device_note.empty()) note(setup.device_note);
  return setup;
}

}  // namespace sdpa::app
