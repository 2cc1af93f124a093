#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "app/check_output.hpp"
#include "app/sweep_arguments.hpp"
#include "core/case_fields.hpp"
#include "report/messages.hpp"
#include "report/progress.hpp"
#include "report/wording.hpp"
#include "run/check/reproducer.hpp"
#include "run/contenders/interruption.hpp"
#include "support/errors.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {
namespace {

struct CheckArguments {
  SweepArguments sweep;
  SearchPlan search;
  std::optional<std::string> filter;
  std::filesystem::path out = "results/check";
  std::optional<std::int64_t> cases;
  std::optional<CheckDepth> depth;
  std::string narrowing_flag;  ///< --dtypes or --passes, if either was given.
  double max_seconds = 300;
  bool as_json = false;
  bool strict = false;
  bool invariance = false;
};

std::string command_for(const std::filesystem::path& sweep_file, const CheckArguments& arguments,
                        const Setup& setup, const Row& failure) {
  std::string command =
      fmt::format("sdpa-bench {} --config {}", lacks_invariance(failure) ? "check --invariance" : "run",
                  shell_word(sweep_file));
  if (arguments.depth == CheckDepth::all) command += " --check all";
  for (const std::string& word : setup.backends.as_flags()) command += ' ' + shell_word(word);
  if (failure.status == Status::timeout)
    command += fmt::format(" --timeout {}", setup.workers.timeout_seconds);
  return command;
}

CheckedBackend check_one(Contender& contender, ProbePlan plan, const CheckArguments& arguments,
                         const Setup& setup) {
  if (contender.availability().status != Status::ok) plan.search.cases = 0;
  ProgressBar progress(!arguments.sweep.quiet);
  const CheckListener listener{
      .on_progress =
          [&](double share, const Probe& probe) {
            progress.update(share, contender.name() + ": " + case_id(probe.item));
          },
      .on_failure =
          [&](const Probe& probe, const Row& row) {
            progress.clear();
            if (!arguments.sweep.quiet)
              note(printable(fmt::format("{}: shrinking a case that is {}: {}", contender.name(),
                                         status_label(row.status), probe_label(probe))));
          }};
  CheckedBackend checked{check_backend(contender, plan, setup.trial, arguments.max_seconds, listener)};
  progress.clear();
  const CheckReport& report = checked.report;
  for (const CheckFinding& finding : report.findings) {
    std::optional<Reproducer>& reproducer = checked.reproducers.emplace_back();
    if (finding.calls.empty()) continue;
    const auto file = write_reproducer(finding, setup.workers, setup.trial.seed, arguments.out);
    reproducer = {file, command_for(file, arguments, setup, finding.row)};
  }
  // A gate must not start to fail because a later release searches more options.
  const bool refuses =
      arguments.sweep.cases.are_given() ? !report.refused_fixed.empty() : report.refuses_something_basic();
  checked.is_good = report.failed == 0 && report.passed > 0 && report.compared != 0 &&
                    report.ending != Ending::interrupted && !(arguments.strict && refuses);
  return checked;
}

Exit check(const CheckArguments& arguments) {
  if (arguments.sweep.cases.are_given() && arguments.cases.value_or(0) == 0 &&
      !arguments.narrowing_flag.empty()) {
    throw InputError(
        fmt::format("{} chooses among the edge cases and the search, and a sweep without --cases runs "
                    "neither; choose among "
                    "the sweep's cases with --filter",
                    arguments.narrowing_flag));
  }
  if (std::ranges::all_of(arguments.search.dtypes, is_quantised) &&
      std::ranges::count(arguments.search.passes, Pass::forward) == 0)
    throw InputError("no gradient goes through FP8, so these --dtypes need forward among the --passes");
  Setup setup = arguments.sweep.resolve(
      arguments.sweep.cases.are_given() ? arguments.sweep.cases.read(arguments.filter) : Sweep());
  setup.trial.check = arguments.depth.value_or(CheckDepth::sample);
  setup.trial.timer = {};
  setup.trial.repeat_ms =
      std::min(setup.trial.repeat_ms, 2.0);  // The cases are many, so a race has its chances.
  SearchPlan search = arguments.search;
  search.seed = setup.trial.seed;
  search.cases =
      arguments.cases.value_or(arguments.sweep.cases.are_given() || arguments.filter ? 0 : search.cases);
  if (setup.mask_function) search.options_left_off = MaskFunction::rival_fields();
  // Shrinking changes a case's shape, so it gets its mask only as it runs.
  std::ranges::transform(setup.sweep.cases, setup.sweep.cases.begin(), without_mask_function);
  ProbePlan plan = make_plan(search, setup.sweep.cases, arguments.filter, arguments.invariance);
  plan.mask_function = setup.mask_function.get();
  catch_interruptions();
  // Whoever gives only a plugin is asking about that.
  std::vector<Contender> contenders =
      setup.sweep.backends.empty() && !setup.backends.plugins.empty()
          ? start_plugins(setup.backends, setup.workers)
          : start_contenders(setup.sweep.backends, setup.backends, setup.workers);
  std::vector<CheckedBackend> backends;
  for (Contender& contender : contenders) {
    const CheckedBackend& checked = backends.emplace_back(check_one(contender, plan, arguments, setup));
    if (!arguments.as_json) show(render_check(checked, style_of(STDOUT_FILENO)));
    if (checked.report.ending == Ending::interrupted) throw Interrupted();
    if (const auto doubt = checked.report.doubt())
      warn(fmt::format("little of {} was checked: {}", printable(contender.name()), *doubt));
  }
  if (arguments.as_json) show(checks_to_json(backends));
  return std::ranges::all_of(backends, &CheckedBackend::is_good) ? Exit::success : Exit::check_failed;
}

/// A list of a case field's values, spelt as in a sweep file.
template <typename Value>
std::vector<Value> read_list(const std::string& list, std::string_view field, Value Problem::* member) {
  std::vector<Value> values;
  for (const std::string& word : split(list, ',')) {
    Case item;
    find_case_field(field)->set(item, word);
    values.push_back(item.problem.*member);
  }
  if (values.empty()) reject(list, "a list with commas");
  return values;
}

Action define_check(Arguments& arguments) {
  auto given = std::make_shared<CheckArguments>();
  given->sweep.add_backend_list(arguments, "the plugins, or without any flash,efficient,math");
  arguments.value(
      "--cases", "N",
      fmt::format("The search's cases (default: {}; none with a sweep or --filter)", given->search.cases),
      [given](const std::string& value) { given->cases = as_integer(value, 0, 1'000'000); });
  arguments.value("--max-seconds", "S", "Cut each backend's check short (default: 300)",
                  [given](const std::string& value) {
                    given->max_seconds = as_finite_number(value);
                    if (given->max_seconds <= 0) reject(value, "a positive number of seconds");
                  });
  arguments.value("--dtypes", "A,B", "Of the edge cases and the search (default: all five)",
                  [given](const std::string& value) {
                    given->search.dtypes = read_list(value, "dtype", &Problem::dtype);
                    given->narrowing_flag = "--dtypes";
                  });
  arguments.value("--passes", "A,B", "Of the edge cases and the search (default: all three)",
                  [given](const std::string& value) {
                    given->search.passes = read_list(value, "pass", &Problem::pass);
                    given->narrowing_flag = "--passes";
                  });
  given->sweep.cases.add_to(arguments, "Check and shrink this sweep's cases in place of the edge cases");
  arguments.value("--filter", "REGEX", "Only the edge or sweep cases whose name or id it matches",
                  [given](const std::string& value) { given->filter = value; });
  arguments.value("--check", "ROWS", "sample (default), or all to hold every row of a large case to float64",
                  [given](const std::string& value) {
                    given->depth =
                        as_choice(value, {"sample", "all"}) == 0 ? CheckDepth::sample : CheckDepth::all;
                  });
  arguments.value("--out", "DIR", "For the sweep files that reproduce failures (default: results/check)",
                  [given](const std::string& value) {
                    if (value.empty()) reject(value, "a folder");
                    given->out = value;
                  });
  arguments.value("--format", "FORMAT", "table (default) or json", [given](const std::string& value) {
    given->as_json = as_choice(value, {"table", "json"}) == 1;
  });
  arguments.flag("--invariance",
                 "Also require a sequence's output to have the same bits alone and in any batch",
                 given->invariance);
  given->sweep.add_mask_function(arguments);
  given->sweep.add_worker_flags(arguments);
  arguments.flag("--strict", "Fail on a refused case too, of a sweep or of the basic options", given->strict);
  return [given] { return check(*given); };
}

const bool check_added =
    add_command({35, "check", "Hunt for inputs on which a backend is wrong, and shrink them",
                 "  sdpa-bench check --plugin my.py:mine\n"
                 "  sdpa-bench check --backends torch:flash --dtypes float32 --cases 10000 --seed 7",
                 define_check});

}  // namespace
}  // namespace sdpa::app
