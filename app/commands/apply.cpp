#include <fmt/format.h>

#include "app/cache_arguments.hpp"
#include "app/sweep_arguments.hpp"
#include "report/wording.hpp"
#include "run/program/observed_run.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

struct ApplyArguments {
  std::vector<Candidate> kernels;
  CacheArguments cache;
  std::vector<std::string> command;
};

void report_routing(const ObservedRun& run) {
  const Journals& journals = run.journals();
  for (const std::string& text : journals.texts_of("note")) note("warning: " + printable(text));
  const std::int64_t routed = journals.total_of("routed"), left = journals.total_of("left");
  if (routed + left == 0) return note(std::string("warning: ") + no_attention_seen);
  std::vector<std::string> takers;
  for (const auto& [name, calls] : journals.counts_of("routed"))
    takers.push_back(fmt::format("{} to {}", calls, printable(name)));
  note(fmt::format("Routed {} of {}{}", routed, count_of(routed + left, "attention call"),
                   takers.empty() ? "" : ": " + join(takers, ", ")));
  for (const std::string& reason : run.reasons_for_calls_left()) note("warning: left to PyTorch, " + reason);
}

Exit apply_to_program(const ApplyArguments& arguments) {
  if (arguments.kernels.size() != 1) throw InputError("give either --backend NAME or --plugin PLUGIN");
  Candidate candidate = arguments.kernels[0];
  const std::vector<CacheForm> caches = arguments.cache.forms();
  if (caches.size() > 1)
    throw InputError("apply takes one cache, and the flags list several; try compares them");
  if (!caches.empty()) candidate.cache = caches[0];
  const ObservedRun run(arguments.command, request_to_route(candidate, false), ProgramOutput::shown);
  run.check_request();
  report_routing(run);
  return static_cast<Exit>(run.ending().code);
}

Action define_apply(Arguments& arguments) {
  const auto given = std::make_shared<ApplyArguments>();
  arguments.value("--backend", "NAME", "Ours or PyTorch's; a list is in order of priority",
                  [=](const std::string& value) { given->kernels.push_back(backend_candidate(value)); });
  arguments.value("--plugin", "PLUGIN", "A kernel of your own: LIB.so, FILE.py:FUNCTION or MODULE:FUNCTION",
                  [=](const std::string& value) { given->kernels.push_back(plugin_candidate(value)); });
  given->cache.add_to(arguments, /*takes_lists=*/false);
  arguments.values("command", "-- COMMAND", "The program and its arguments",
                   [=](const std::string& word) { given->command.push_back(word); });
  return [given] { return apply_to_program(*given); };
}

const bool apply_added =
    add_command({194, "apply", "Run a PyTorch program unchanged, with its attention on another backend",
                 "  sdpa-bench apply --backend flash -- python generate.py\n"
                 "  sdpa-bench apply --plugin my.py:mine -- python train.py --steps 10",
                 define_apply});

}  // namespace
}  // namespace sdpa::app
