#include "support/spawn.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include <fstream>
#include <sstream>
#include "support/errors.hpp"
#include "support/files.hpp"

namespace sdpa {
namespace {

/// Out of the way of the numbers that the child is to have.
Descriptor high_copy(int descriptor) { return Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, 10)); }

void become_worker(pid_t parent) {
  // Ctrl-C is for the supervisor alone, which must be able to tell it from a crash.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // A core file of a worker full of tensors is gigabytes; --in-process is the way to debug.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
}

}  // namespace

pid_t spawn(const std::vector<std::string>& command, const std::map<int, int>& descriptors, ChildRole role) {
  std::vector<std::string> words = command;
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  std::map<int, Descriptor> sources;
  for (const auto& [number, ours] : descriptors) sources.emplace(number, high_copy(ours));

  // Closes by itself when exec succeeds, and otherwise carries errno.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_file_error("run", command[0]);
  const Descriptor outcome(ends[0]);
  Descriptor report = high_copy(Descriptor(ends[1]).get());

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw_file_error("run", command[0]);
  if (child == 0) {
    if (role == ChildRole::worker) become_worker(parent);
    for (const auto& [number, source] : sources) dup2(source.get(), number);
    execvp(pointers[0], pointers.data());
    const int cause = errno;
    _exit(write(report.get(), &cause, sizeof cause) < 0 ? 1 : 127);
  }
  report = Descriptor();
  int cause = 0;
  if (read(outcome.get(), &cause, sizeof cause) <= 0) return child;
  waitpid(child, nullptr, 0);
  errno = cause;
  throw_file_error("run", command[0]);
}

CommandOutput output_of(const std::vector<std::string>& command) {
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  int status = 0;
  try {
    waitpid(spawn(command, {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, errors.get()}}), &status, 0);
  } catch (const InputError& error) {
    return {"", error.what()};
  }
  const auto text_of = [](const Descriptor& file) {
    std::ostringstream bytes;
    bytes << std::ifstream(fmt::format("/proc/self/fd/{}", file.get())).rdbuf();
    return std::string(trim(bytes.view()));
  };
  return {status == 0 ? text_of(output) : "", text_of(errors)};
}

}  // namespace sdpa
