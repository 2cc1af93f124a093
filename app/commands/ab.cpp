#include <fmt/format.h>

#include "app/figure_files.hpp"
#include "app/gate.hpp"
#include "app/sweep_arguments.hpp"
#include "report/progress.hpp"
#include "report/wording.hpp"
#include "run/contenders/interruption.hpp"
#include "run/run_ab.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

struct AbArguments {
  AbConfig config;
  SweepArguments sweep;
  Gate gate;
};

Exit ab(AbArguments& request) {
  AbConfig& config = request.config;
  config.names_backends = request.sweep.flagged("backends");
  config.gate = request.gate.options;
  const Setup setup = request.sweep.resolve(request.sweep.read_config(), {config.base, config.next});
  if (setup.workers.sole_worker) {
    throw InputError(
        "the GPU is in exclusive-process mode, and ab needs both sides on it at once; use `run` for each and "
        "then `compare`");
  }
  const std::filesystem::path comparison_file = config.folder.value_or("") / "comparison.json";
  if (std::error_code ignored;
      config.folder && !config.replaces_results && exists(comparison_file, ignored)) {
    throw InputError(fmt::format(
        "{} already holds results; choose another --out, or pass --force to replace comparison.json",
        printable(config.folder->string())));
  }
  catch_interruptions();
  ProgressBar progress(!request.sweep.quiet);
  const AbOutcome outcome =
      run_ab(setup, config, [&](std::size_t done, std::size_t rows, std::size_t rounds, const Case& item) {
        const double share =
            static_cast<double>(rounds) / static_cast<double>(rounds + PairJudge::least_rounds);
        progress.update((done + share) / rows, fmt::format("{}/{}, round {}: {}", done + 1, rows, rounds,
                                                           case_label(item.name, case_id(item))));
      });
  progress.clear();
  if (config.folder) {
    replace_file(comparison_file, render_comparison(outcome.comparison, ComparisonFormat::json, {}));
  }
  const Exit verdict = request.gate.conclude(outcome.comparison);
  return outcome.interrupted ? Exit::interrupted : verdict;
}

Action define_ab(Arguments& arguments) {
  const auto request = std::make_shared<AbArguments>();
  arguments.value("base", "SIDE", "A backend's name, a plugin, or another sdpa-bench executable",
                  [=](const std::string& word) { request->config.base = word; });
  arguments.value("new", "SIDE", "The same, for the side to judge",
                  [=](const std::string& word) { request->config.next = word; });
  request->sweep.add_case_flags(arguments);
  request->gate.add_threshold(arguments);
  request->gate.add_format_and_strict(arguments);
  arguments.value("--max-seconds", "SECONDS", "How long to measure an undecided row (default: 10)",
                  [=](const std::string& value) {
                    request->config.most_seconds = as_finite_number(value);
                    if (request->config.most_seconds <= 0) reject(value, "a positive number of seconds");
                  });
  arguments.value("--out", "DIR", "Keep each side's results, in base/ and new/, and comparison.json",
                  [=](const std::string& value) { request->config.folder = output_folder(value); });
  arguments.flag("--force", "Replace earlier results in --out", request->config.replaces_results);
  request->sweep.add_label(arguments);
  request->sweep.add_backend_list(arguments);
  request->sweep.add_timing_flags(arguments);
  request->sweep.add_worker_flags(arguments);
  return [request] { return ab(*request); };
}

const bool ab_added = add_command(
    {60, "ab", "Measure two backends, plugins or builds in turns, and fail if the new one is slower",
     "  sdpa-bench ab efficient flash --config pytorch-docs\n"
     "  sdpa-bench ab old/libkernel.so new/libkernel.so --config sweep.json --threshold 2%\n"
     "  sdpa-bench ab main/build/sdpa-bench build/sdpa-bench --backends flash --format markdown\n"
     "  sdpa-bench ab pkg:attend pkg:attend gate.json --python base=old/venv --python new=venv\n"
     "--backends says what an executable runs, when the other side names no backend.",
     define_ab});

}  // namespace
}  // namespace sdpa::app
