#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "app/dry_run.hpp"
#include "app/figure_files.hpp"
#include "app/sweep_arguments.hpp"
#include "report/charts/plot.hpp"
#include "report/messages.hpp"
#include "report/progress.hpp"
#include "report/terminal.hpp"
#include "report/totals_table.hpp"
#include "report/wording.hpp"
#include "run/contenders/interruption.hpp"
#include "run/run_outcome.hpp"
#include "run/run_sweep.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

struct RunArguments {
  SweepArguments sweep;
  RunOutput output;
  std::string baseline;
  std::filesystem::path chart;
  bool strict = false;
  bool dry_run = false;
  bool resume = false;
  bool retry = false;
  bool force = false;
};

Exit conclude(const std::vector<Row>& rows, const RunArguments& arguments) {
  const auto lines = shortcomings_of(rows, {.every_row_is_ok = arguments.strict,
                                            .every_backend_loads = arguments.sweep.flagged("backends"),
                                            .every_plugin_runs = arguments.output.shard.count == 1});
  for (const std::string& line : lines) report_error(line);
  return lines.empty() ? Exit::success : Exit::check_failed;
}

Exit run(RunArguments& arguments) {
  if (arguments.resume && !arguments.output.folder)
    throw InputError("--resume needs --out, the folder of the run to continue");
  if (arguments.resume && arguments.force)
    throw InputError("--resume keeps earlier rows and --force replaces them; give one");
  if (arguments.retry && !arguments.resume) throw InputError("--retry goes with --resume");
  if (arguments.resume) arguments.output.existing = ResultsFolder::Existing::resume;
  if (arguments.retry) arguments.output.existing = ResultsFolder::Existing::retry;
  if (arguments.force) arguments.output.existing = ResultsFolder::Existing::replace;
  const Setup setup = arguments.sweep.resolve();
  catch_interruptions();
  if (arguments.dry_run) {
    print_dry_run(setup, arguments.output);
    return Exit::success;
  }

  std::optional<ProgressBar> progress;  // Its estimate must not count the time that libraries take to load.
  std::string baseline;
  const auto on_backends = [&](const std::vector<std::string>& names) {
    baseline = arguments.baseline.empty() ? usual_baseline(names) : arguments.baseline;
    if (std::ranges::count(names, baseline) == 0) baseline = lowercase(baseline);
    if (arguments.baseline.empty() || std::ranges::count(names, baseline) > 0) return;
    throw InputError(fmt::format("--baseline: {} is not among the backends. {}",
                                 in_quotes(arguments.baseline), suggest(arguments.baseline, names)));
  };
  const auto on_start = [&](const Results& results) {
    if (!results.rows.empty() && !arguments.sweep.quiet)
      note("Resuming after " + count_of(results.rows.size(), "row"));
    std::signal(SIGPIPE, SIG_IGN);
    show(render_heading(results, style_of(STDOUT_FILENO)));
    progress.emplace(!arguments.sweep.quiet);
  };
  const auto on_progress = [&](double share, std::size_t number, std::size_t count, const Case& item) {
    progress->update(share, fmt::format("{}/{} {}", number, count, case_label(item.name, case_id(item))));
  };
  // The totals sum up a captured program's many cases, so only those that fail get a table.
  const bool sums_up = !setup.sweep.program.empty() && setup.sweep.cases.size() > most_cases_shown_apart;
  const auto on_case = [&](std::span<const Row> rows) {
    if (sums_up && std::ranges::none_of(rows, is_failure, &Row::status)) return;
    progress->clear();
    show(render_case(rows, baseline, style_of(STDOUT_FILENO)));
  };
  const auto folder = run_sweep(setup, arguments.output, {on_start, on_progress, on_case, on_backends});
  progress.reset();

  const Results& results = folder->results();
  const std::string place = printable(folder->path().string());
  if (!results.complete) {
    note(fmt::format(
        "Interrupted. {} has the {} finished; --resume --out with that folder goes on from there.", place,
        count_of(results.rows.size(), "row")));
    return Exit::interrupted;
  }
  // A total over every type of cache would be of no model.
  const std::string caches = render_caches(results, style_of(STDOUT_FILENO));
  show(caches);
  if (!arguments.baseline.empty() || (caches.empty() && is_of_a_model(results)))
    show(render_totals(results, baseline, style_of(STDOUT_FILENO)));
  show(fmt::format("{}Results are in {}{}\n", render_summary(results, style_of(STDOUT_FILENO)), place,
                   sums_up ? "; `export --format table` shows each case" : ""));
  if (std::ranges::count(results.rows, Status::crashed, &Row::status) > 0 && !arguments.sweep.quiet)
    note("If a worker was ended from outside, --resume --retry --out with that folder runs its rows again.");
  const Exit outcome = conclude(results.rows, arguments);
  if (!arguments.chart.empty() &&
      std::ranges::any_of(results.rows, [](const Row& row) { return row.timing || row.deviation; })) {
    const std::vector<NamedResults> runs{{folder->path().filename(), results}};
    write_figure(arguments.chart, charts::plot(charts::arrange(runs), {}));
  }
  return outcome;
}

Action define_run(Arguments& arguments) {
  auto given = std::make_shared<RunArguments>();
  given->sweep.add_case_flags(arguments);
  given->sweep.add_backend_list(arguments);
  arguments.value("--out", "DIR", "For results.json and results.csv (default: a new folder under results/)",
                  [given](const std::string& value) { given->output.folder = output_folder(value); });
  arguments.value("--plot", "FILE.svg", "Also draw the chart that `plot` would, as SVG or PNG",
                  [given](const std::string& value) { given->chart = figure_path(value, {".svg", ".png"}); });
  given->sweep.add_label(arguments);
  arguments.value("--baseline", "BACKEND",
                  "For speed-ups and totals (default: torch:auto if it runs, else math)",
                  [given](const std::string& value) { given->baseline = value; });
  given->sweep.add_timing_flags(arguments);
  given->sweep.add_worker_flags(arguments);
  arguments.flag("--save-tensors", "Keep each row's inputs and outputs as safetensors",
                 given->output.save_tensors);
  arguments.flag("--strict", "Fail on any row that is not ok, refusals included", given->strict);
  arguments.flag("--dry-run", "List the cases with their memory and estimated time", given->dry_run);
  arguments.flag("--force", "Replace earlier results in --out", given->force);
  arguments.flag("--resume", "Continue the run in --out", given->resume);
  arguments.flag("--retry", "With --resume, also run the rows again that are neither ok nor unsupported",
                 given->retry);
  arguments.value("--shard", "I/N", "Run part I, from 0, of N parts of equal cost",
                  [given](const std::string& value) { given->output.shard = parse_shard(value); });
  return [given] { return run(*given); };
}

const bool run_added =
    add_command({10, "run", "Time the backends on a sweep, and check each against float64",
                 "  sdpa-bench run\n"
                 "  sdpa-bench run --seq-len 512,1024 --head-dim 64 --heads 8 --dtype bf16 --causal\n"
                 "  sdpa-bench run sweep.json --backends flash,math\n"
                 "  sdpa-bench run sweep.json --plugin my.py:mine --param block=64,128\n"
                 "  sdpa-bench run --config pytorch-docs --iterations 100 --out before\n"
                 "  sdpa-bench run --config models --filter 'llama.*bfloat16' --dry-run",
                 define_run});

}  // namespace
}  // namespace sdpa::app
