#include "results/merge.hpp"

#include <fmt/format.h>

#include <memory>

#include "app/command.hpp"
#include "report/messages.hpp"
#include "report/wording.hpp"
#include "results/read_results.hpp"
#include "results/results_folder.hpp"
#include "run/run_outcome.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

namespace fs = std::filesystem;

struct MergeArguments {
  std::vector<std::string> inputs;
  fs::path output;
  bool force = false;
};

/// Saved tensors stay where they are, and the rows point there from the new folder.
void repoint_tensors(Results& part, const fs::path& input, const fs::path& output) {
  const fs::path folder = fs::is_directory(input) ? input : input.parent_path();
  for (Row& row : part.rows) {
    if (row.saved_tensors)
      row.saved_tensors =
          fs::proximate(fs::absolute(folder / *row.saved_tensors), fs::absolute(output)).string();
  }
}

Exit merge(const MergeArguments& request) {
  if (request.output.empty()) throw InputError("--out DIR is required");
  std::vector<NamedResults> parts = read_named_results(request.inputs);
  for (std::size_t i = 0; i < parts.size(); ++i)
    repoint_tensors(parts[i].results, request.inputs[i], request.output);
  Merged merged = merge_results(std::move(parts));

  const bool complete = merged.results.complete;
  using Existing = ResultsFolder::Existing;
  ResultsFolder folder(request.output, request.force ? Existing::replace : Existing::refuse,
                       std::move(merged.results));
  folder.finish(complete);

  const auto& rows = folder.results().rows;
  fmt::print("Merged {} from {} into {}{}\n", count_of(rows.size(), "row"),
             count_of(request.inputs.size(), "part"), printable(request.output.string()),
             rows.empty() ? "" : ": " + count_statuses(rows));
  std::fflush(stdout);
  for (const std::string& warning : merged.warnings) warn(warning);
  for (const std::string& fault : merged.faults) note(fault);
  const auto shortcomings = shortcomings_of(rows, {.every_plugin_runs = complete});
  for (const std::string& line : shortcomings) report_error(line);
  return merged.faults.empty() && shortcomings.empty() ? Exit::success : Exit::check_failed;
}

Action define_merge(Arguments& arguments) {
  const auto request = std::make_shared<MergeArguments>();
  arguments.values("results", "RESULTS", "The shards' results folders, or their JSON",
                   [=](const std::string& path) { request->inputs.push_back(path); });
  arguments.value("--out", "DIR", "The folder for the whole sweep's results",
                  [=](const std::string& path) { request->output = path; });
  arguments.flag("--force", "Replace earlier results in that folder", request->force);
  return [request] { return merge(*request); };
}

const bool merge_added =
    add_command({100, "merge", "Join the shards of a sweep, and fail on missing, doubled or failed rows",
                 "  sdpa-bench merge results/shard-* --out results/whole", define_merge});

}  // namespace
}  // namespace sdpa::app
