#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "app/figure_files.hpp"
#include "app/sweep_arguments.hpp"
#include "report/wording.hpp"
#include "run/program/observed_run.hpp"
#include "support/errors.hpp"
#include "sweep/models/captured_calls.hpp"
#include "sweep/models/sweep_text.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {
namespace {

constexpr std::size_t most_lengths = 32;
/// More cases than this share the usual time of that many: their errors average out in the total.
constexpr double most_cases_in_full = 10;

struct CaptureArguments {
  std::filesystem::path folder;
  std::vector<std::string> command;
  bool keeps_tensors = false;
  bool keeps_every_length = false;
  bool force = false;
};

void refuse_to_replace(const CaptureArguments& arguments) {
  std::vector<std::filesystem::path> files;
  if (arguments.keeps_tensors) files = captured_tensor_files(arguments.folder);
  if (std::error_code error; exists(arguments.folder / "sweep.json", error))
    files.push_back(arguments.folder / "sweep.json");
  if (arguments.force || files.empty()) return;
  throw InputError(fmt::format("{} already has a {}; choose another --out, or pass --force to replace it",
                               printable(arguments.folder.string()),
                               files.back().lexically_relative(arguments.folder).string()));
}

/// Of the first process that made a call: a launcher's name says nothing of the model.
Json recorded_program(const Journals& journals) {
  const auto process = std::ranges::find_if(
      journals.processes, [](const ProcessJournal& one) { return !one.of_kind("case").empty(); });
  return process->of_kind("program").at(0);
}

Json sweep_json(const Journals& journals, const std::vector<Json>& cases) {
  std::string script = recorded_program(journals)["script"];
  if (script.empty()) script = "a program";
  std::vector<std::string> backends{"torch:auto", "torch:flash", "torch:math", "flash", "efficient"};
  if (journals.count("device: cuda") > 0)
    backends.insert(backends.begin() + 2, {"torch:efficient", "torch:cudnn"});
  Json sweep{{"title", "The attention of " + script}, {"program", script}};
  if (const auto share = journals.attention_share()) sweep["attention_share"] = std::ceil(1e4 * *share) / 1e4;
  sweep["backends"] = backends;
  if (const double part = most_cases_in_full / static_cast<double>(cases.size()); part < 1) {
    const TimingPlan usual;
    sweep["timing"] = {{"warmup_ms", std::ceil(part * usual.warmup_ms)},
                       {"budget_ms", std::ceil(part * usual.budget_ms)}};
  }
  sweep["cases"] = cases;
  return sweep;
}

void write_sweep(const CaptureArguments& arguments, const Journals& journals,
                 std::vector<CapturedCase> cases) {
  if (const std::size_t count = arguments.keeps_every_length ? 0 : merge_lengths(cases, most_lengths);
      count > 0) {
    note(fmt::format("{} went into others of about the same length; --every-length keeps them apart",
                     count_of(count, "case")));
  }
  const CapturedSweep captured = sweep_cases(cases);
  for (const auto& [name, file] : captured.files) {
    std::error_code error;
    create_directories(arguments.folder / "tensors", error);
    rename(file, arguments.folder / name, error);
    errno = error.value();
    if (error) throw_file_error("write", arguments.folder / name);
  }
  const Json sweep = sweep_json(journals, captured.cases);
  const std::filesystem::path file = arguments.folder / "sweep.json";
  replace_file(file, format_sweep(sweep));

  std::int64_t calls = 0;
  for (const Case& item : read_sweep(file).cases) calls += item.calls;
  if (sweep.contains("attention_share")) {
    note(fmt::format("Attention took {}% of the {} inside the program's modules{}{}",
                     format_figure(100 * sweep["attention_share"].get<double>()),
                     format_time(1e3 * journals.count("seconds")),
                     journals.count("uncompiled") > 0 ? ", which ran without Inductor's code" : "",
                     journals.count("outside modules") > 0 ? "; more ran outside them" : ""));
  }
  note(fmt::format("Recorded {} in {}. Next: sdpa-bench run {} --python {}", count_of(calls, "call"),
                   count_of(captured.cases.size(), "case"), printable(shell_word(file)),
                   printable(shell_word(recorded_program(journals)["python"]))));
}

Exit capture(const CaptureArguments& arguments) {
  if (arguments.folder.empty()) throw InputError("--out DIR is required");
  refuse_to_replace(arguments);
  std::error_code error;
  std::filesystem::create_directories(arguments.folder, error);  // If this fails, so does the next line.
  const ObservedRun run(arguments.command,
                        request_to_record(arguments.keeps_tensors, arguments.keeps_every_length),
                        ProgramOutput::shown, arguments.folder);
  run.check_request();
  const ProgramEnding& ending = run.ending();
  for (const std::string& text : run.journals().texts_of("note")) note("warning: " + printable(text));
  for (const std::string& reason : run.reasons_for_calls_left()) note("warning: not recorded, " + reason);
  if (ending.code != 0)
    note(fmt::format("warning: the program ended with code {}, so calls may be missing", ending.code));
  std::vector<CapturedCase> cases = captured_cases(run.journals());
  const bool has_cases = !cases.empty();
  if (has_cases) {
    write_sweep(arguments, run.journals(), std::move(cases));
  } else {
    note(std::string("error: ") +
         (run.journals().total_of("left") > 0 ? "no attention call could be recorded" : no_attention_seen));
  }
  if (ending.was_interrupted) return Exit::interrupted;
  return ending.code == 0 && has_cases ? Exit::success : Exit::check_failed;
}

Action define_capture(Arguments& arguments) {
  const auto given = std::make_shared<CaptureArguments>();
  arguments.value("--out", "DIR", "For sweep.json, and the tensors",
                  [=](const std::string& value) { given->folder = output_folder(value); });
  arguments.flag("--tensors", "Keep the real inputs of every layer", given->keeps_tensors);
  arguments.flag("--every-length", "Never merge the calls of nearby lengths", given->keeps_every_length);
  arguments.flag("--force", "Replace an earlier capture in --out", given->force);
  arguments.values("command", "-- COMMAND", "The program and its arguments",
                   [=](const std::string& word) { given->command.push_back(word); });
  return [given] { return capture(*given); };
}

const bool capture_added =
    add_command({190, "capture", "Run a PyTorch program unchanged, and write a sweep of its attention calls",
                 "  sdpa-bench capture --out calls -- python train.py --steps 10\n"
                 "  sdpa-bench run calls",
                 define_capture});

}  // namespace
}  // namespace sdpa::app
