#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "app/sweep_arguments.hpp"
#include "report/wording.hpp"
#include "support/errors.hpp"
#include "support/resources.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/models/captured_calls.hpp"
#include "sweep/models/sweep_text.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {
namespace {

constexpr std::size_t most_lengths = 32;

struct CaptureArguments {
  std::filesystem::path folder;
  std::vector<std::string> command;
  bool keeps_tensors = false;
  bool keeps_every_length = false;
  bool force = false;
};

void prepare_environment(const CaptureArguments& arguments, const std::filesystem::path& journals) {
  const auto startup = resource_path("python/sdpa_capture/startup");
  if (!startup)
    throw InputError("lib/sdpa-bench/python is missing beside this program; build or install it again");
  const char* const path = std::getenv("PYTHONPATH");
  setenv("PYTHONPATH",
         (startup->string() + (path != nullptr && *path != '\0' ? std::string(":") + path : "")).c_str(), 1);
  setenv("SDPA_CAPTURE", journals.c_str(), 1);
  setenv("SDPA_CAPTURE_TENSORS", arguments.keeps_tensors ? "1" : "", 1);
  // Compiled code does not go through Python, where the calls are seen.
  setenv("TORCHDYNAMO_DISABLE", "1", 1);
  setenv("PYTORCH_JIT", "0", 1);
}

volatile std::sig_atomic_t captured_process = 0;

/// It keeps our terminal. Ctrl-C is the usual way to end a long training, and the calls so far still count.
int run_to_its_end(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  pid_t process = 0;
  errno = posix_spawnp(&process, words[0], nullptr, nullptr, words.data(), environ);
  if (errno != 0) throw_file_error("run", command[0]);
  captured_process = process;
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, [](int signal) { kill(captured_process, signal); });
  int status = 0;
  waitpid(process, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void write_sweep(const CaptureArguments& arguments, CapturedCalls captured,
                 const std::filesystem::path& journals) {
  if (const std::size_t count =
          arguments.keeps_every_length ? 0 : merge_lengths(captured.cases, most_lengths);
      count > 0) {
    note(fmt::format("{} went into others of about the same length; --every-length keeps them apart",
                     count_of(count, "case")));
  }
  keep_tensors(captured.cases, journals, arguments.folder);
  std::vector<std::string> words(arguments.command.size());
  std::ranges::transform(arguments.command, words.begin(), shell_word);
  std::vector<std::string> backends{"torch:auto", "torch:flash", "torch:math", "flash", "efficient"};
  if (captured.on_cuda) backends.insert(backends.begin() + 2, {"torch:efficient", "torch:cudnn"});
  const Json sweep{{"title", "The attention of " + shorten(join(words, " "), 100)},
                   {"backends", backends},
                   {"cases", captured.cases}};
  const std::filesystem::path file = arguments.folder / "sweep.json";
  replace_file(file, format_sweep(sweep));

  std::int64_t calls = 0;
  for (const Case& item : read_sweep(file).cases) calls += item.calls;
  note(fmt::format("Recorded {} in {}. Next: sdpa-bench run {} --python {}", count_of(calls, "call"),
                   count_of(captured.cases.size(), "case"), printable(shell_word(file)),
                   printable(shell_word(captured.python))));
}

Exit capture(const CaptureArguments& arguments) {
  if (arguments.folder.empty()) throw InputError("--out DIR is required");
  std::error_code error;
  if (!arguments.force && exists(arguments.folder / "sweep.json", error)) {
    throw InputError(
        fmt::format("{} already has a sweep.json; choose another --out, or pass --force to replace it",
                    printable(arguments.folder.string())));
  }
  std::filesystem::create_directories(arguments.folder, error);  // If this fails, so does the next line.
  const ScratchFolder journals(arguments.folder);
  prepare_environment(arguments, journals.path());
  const int code = run_to_its_end(arguments.command);

  CapturedCalls captured = read_captured_calls(journals.path());
  for (const std::string& warning : captured.notes) note("warning: " + printable(warning));
  if (code != 0) note(fmt::format("warning: the program ended with code {}, so calls may be missing", code));
  if (captured.cases.empty()) {
    note(
        "error: no attention call was seen. Those of scaled_dot_product_attention are, and a product, a "
        "softmax "
        "and a product in PyTorch, in any Python that heeds PYTHONPATH, which -I and -E do not");
    return Exit::check_failed;
  }
  write_sweep(arguments, std::move(captured), journals.path());
  if (code == 128 + SIGINT || code == 128 + SIGTERM) return Exit::interrupted;
  return code == 0 ? Exit::success : Exit::check_failed;
}

Action define_capture(Arguments& arguments) {
  const auto given = std::make_shared<CaptureArguments>();
  arguments.value("--out", "DIR", "For sweep.json, and the tensors",
                  [=](const std::string& value) { given->folder = value; });
  arguments.flag("--tensors", "Keep the real inputs of each case's first call", given->keeps_tensors);
  arguments.flag("--every-length", "Never merge the calls of nearby lengths", given->keeps_every_length);
  arguments.flag("--force", "Replace an earlier capture in --out", given->force);
  arguments.values("command", "-- COMMAND", "The program and its arguments",
                   [=](const std::string& word) { given->command.push_back(word); });
  return [given] { return capture(*given); };
}

const bool capture_added =
    add_command({190, "capture", "Run a PyTorch program unchanged, and write a sweep of its attention calls",
                 "  sdpa-bench capture --out calls -- python train.py --steps 10\n"
                 "  sdpa-bench run calls/sweep.json",
                 define_capture});

}  // namespace
}  // namespace sdpa::app
