#include "run/program/observed_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>

#include "backends/applicable.hpp"
#include "core/dtype.hpp"
#include "support/errors.hpp"
#include "support/resources.hpp"

namespace sdpa {
namespace {

void put_startup_on_python_path() {
  const auto startup = resource_path("python/sdpa_capture/startup");
  if (!startup)
    throw InputError("lib/sdpa-bench/python is missing beside this program; build or install it again");
  const char* const given = std::getenv("PYTHONPATH");
  const std::string path = given != nullptr ? given : "";
  if (!path.starts_with(startup->string()))
    setenv("PYTHONPATH", (startup->string() + (path.empty() ? "" : ":" + path)).c_str(), 1);
}

/// Every run must read the same, which only a file allows.
Descriptor repeatable_input() {
  struct stat status{};
  const bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
  return Descriptor(open(is_file ? "/proc/self/fd/0" : "/dev/null", O_RDONLY | O_CLOEXEC));
}

}  // namespace

std::string Candidate::name() const {
  if (!plugin) return backends;
  return plugin->name.empty() ? std::filesystem::path(plugin->file).stem().string() : plugin->name;
}

Candidate backend_candidate(const std::string& names) {
  const std::vector<std::string> backends = split_names(lowercase(names));
  if (backends.empty()) throw InputError(why_not_applicable(names));
  for (const std::string& name : backends) {
    if (!is_applicable(name)) throw InputError(why_not_applicable(name));
  }
  return {.backends = join(backends, ",")};
}

Candidate plugin_candidate(const std::string& argument) {
  return {.plugin = parse_plugin_argument(argument)};
}

Json request_to_record(bool keeps_tensors, bool keeps_every_length) {
  return {{"records", true}, {"tensors", keeps_tensors}, {"every_length", keeps_every_length}};
}

Json request_to_route(const Candidate& candidate, bool measures) {
  Json request{{"records", false}, {"measures", measures}, {"backends", candidate.backends}};
  if (const auto& plugin = candidate.plugin)
    request["plugin"] = {{"name", candidate.name()}, {"file", plugin->file}, {"function", plugin->function}};
  if (const auto& cache = candidate.cache) {
    request["cache"] = {{"kv_dtype", name_of(cache->keys)},
                        {"v_dtype", name_of(cache->values)},
                        {"kv_rotation", cache->is_rotated}};
  }
  return request;
}

Json request_to_time() {
  Json request = request_to_route({.backends = "torch:auto"}, true);
  request["is_unwatched"] = true;
  return request;
}

ObservedRun::ObservedRun(const std::vector<std::string>& command, const Json& request, ProgramOutput output,
                         const std::filesystem::path& parent)
    : folder_(parent) {
  put_startup_on_python_path();
  // The program may change its working folder.
  setenv("SDPA_CAPTURE_FOLDER", absolute(folder_.path()).c_str(), 1);
  setenv("SDPA_CAPTURE", dump_json(request).c_str(), 1);
  const auto clean_up = [&] {
    std::error_code ignored;
    remove_all(folder_.path(), ignored);
  };
  if (output == ProgramOutput::shown) {
    ending_ = run_in_foreground(command, {}, clean_up);
  } else {
    const Descriptor input = repeatable_input();
    const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    const Descriptor errors(open((folder_.path() / "errors").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    ending_ = run_in_foreground(
        command, {{STDIN_FILENO, input.get()}, {STDOUT_FILENO, nowhere.get()}, {STDERR_FILENO, errors.get()}},
        clean_up);
  }
  journals_ = read_journals(folder_.path());
}

void ObservedRun::check_request() const {
  if (const auto errors = journals_.texts_of("error"); !errors.empty()) throw InputError(errors[0]);
}

std::string ObservedRun::last_error_lines() const {
  constexpr std::size_t most_lines = 12;
  std::ifstream file(folder_.path() / "errors");
  std::deque<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    lines.push_back("\n  " + printable(line.substr(line.rfind('\r') + 1, 500)));
    if (lines.size() > most_lines) lines.pop_front();
  }
  return join({lines.begin(), lines.end()}, "");
}

std::vector<std::string> ObservedRun::reasons_for_calls_left() const {
  constexpr std::size_t most_reasons = 10;
  const auto counts = journals_.counts_of("left");
  std::vector<std::pair<std::string, std::int64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.second; });
  while (ranked.size() > most_reasons) {
    ranked[ranked.size() - 2] = {"other reasons", ranked[ranked.size() - 2].second + ranked.back().second};
    ranked.pop_back();
  }
  std::vector<std::string> lines;
  lines.reserve(ranked.size());
  for (const auto& [reason, calls] : ranked)
    lines.push_back(fmt::format("{} call{}: {}", calls, calls == 1 ? "" : "s", printable(reason)));
  return lines;
}

}  // namespace sdpa
