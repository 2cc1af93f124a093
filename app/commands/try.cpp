#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "app/cache_arguments.hpp"
#include "app/sweep_arguments.hpp"
#include "report/progress.hpp"
#include "report/tryout_formats.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

enum class TryFormat : std::uint8_t { table, markdown, json };

struct TryArguments {
  TryoutPlan plan;
  CacheArguments caches;
  TryFormat format = TryFormat::table;
  bool quiet = false;
};

std::vector<Candidate> candidates_of(const TryArguments& arguments) {
  std::vector<Candidate> kernels = arguments.plan.candidates;
  const std::vector<CacheForm> caches = arguments.caches.forms();
  if (caches.empty()) return kernels.empty() ? std::vector<Candidate>{{"flash"}, {"efficient"}} : kernels;
  if (kernels.empty()) kernels = {{"auto"}};
  std::vector<Candidate> candidates;
  for (const Candidate& kernel : kernels) {
    for (const CacheForm& cache : caches) candidates.emplace_back(kernel).cache = cache;
  }
  return candidates;
}

Tryout try_with_progress(const TryArguments& arguments) {
  ProgressBar progress(!arguments.quiet);
  TryoutPlan plan = arguments.plan;
  plan.candidates = candidates_of(arguments);
  plan.on_run = [&](int number, int count, const std::string& label) {
    progress.update(static_cast<double>(number) / count, fmt::format("{}/{} {}", number + 1, count, label));
  };
  return try_out(plan);
}

Exit try_program(const TryArguments& arguments) {
  Tryout tryout;
  try {
    tryout = try_with_progress(arguments);
  } catch (const UnusableProgram& problem) {
    note(std::string("error: ") + problem.what());
    return Exit::check_failed;
  }
  for (const std::string& text : tryout_notes(tryout)) note("warning: " + text);
  show(arguments.format == TryFormat::json       ? tryout_json(tryout)
       : arguments.format == TryFormat::markdown ? tryout_markdown(tryout)
                                                 : tryout_table(tryout, style_of(STDOUT_FILENO)));
  return std::ranges::any_of(tryout.candidates, &CandidateOutcome::has_failed) ? Exit::check_failed
                                                                               : Exit::success;
}

std::vector<std::string> listed_names(const std::string& value, std::string_view expected) {
  std::vector<std::string> names = split_names(value);
  if (names.empty()) reject(value, expected);
  return names;
}

Action define_try(Arguments& arguments) {
  const auto given = std::make_shared<TryArguments>();
  arguments.values("--backends", "A,B", "Ours or PyTorch's, each a candidate (default: flash,efficient)",
                   [=](const std::string& value) {
                     for (const std::string& name : listed_names(value, "a backend, such as flash"))
                       given->plan.candidates.push_back(backend_candidate(name));
                   });
  arguments.values(
      "--plugin", "PLUGIN", "A kernel of your own: LIB.so, FILE.py:FUNCTION or MODULE:FUNCTION",
      [=](const std::string& value) { given->plan.candidates.push_back(plugin_candidate(value)); });
  given->caches.add_to(arguments, /*takes_lists=*/true);
  arguments.value("--runs", "N", "Timed runs of each side (default: 5, and 1 with --kv-dtype)",
                  [=](const std::string& value) { given->plan.runs = as_integer(value, 1, 1000); });
  arguments.value("--format", "table|markdown|json", "Default: table", [=](const std::string& value) {
    given->format = static_cast<TryFormat>(as_choice(value, {"table", "markdown", "json"}));
  });
  arguments.flag("--quiet", "Show no progress", given->quiet);
  arguments.values("command", "-- COMMAND", "The program and its arguments",
                   [=](const std::string& word) { given->plan.command.push_back(word); });
  return [given] { return try_program(*given); };
}

const bool try_added = add_command(
    {192, "try", "Run a PyTorch program with other backends or caches, for its speed and its drift",
     "  sdpa-bench try -- python generate.py\n"
     "  sdpa-bench try --backends flash --plugin my.py:mine --runs 9 -- python generate.py\n"
     "  sdpa-bench try --kv-dtype q8_0,q4_0 --kv-rotation false,true -- python generate.py",
     define_try});

}  // namespace
}  // namespace sdpa::app
