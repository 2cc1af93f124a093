#include "support/foreground.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/spawn.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// It and all that descend from it: a shell passes no signal on to what it is waiting for.
std::vector<pid_t> family_of(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto process = parse_integer(entry.path().filename().string());
    std::string line;
    if (!process || !std::getline(std::ifstream(entry.path() / "stat"), line)) continue;
    // "PID (NAME) STATE PARENT ...", and the name may hold anything.
    const std::vector<std::string> fields = split(line.substr(line.rfind(')') + 1), ' ');
    if (fields.size() > 1) children.emplace(parse_integer(fields[1]).value_or(0), *process);
  }
  std::vector family{ancestor};
  for (std::size_t i = 0; i < family.size(); ++i) {
    const auto [first, end] = children.equal_range(family[i]);
    std::transform(first, end, std::back_inserter(family), [](const auto& pair) { return pair.second; });
  }
  return family;
}

void signal_family(pid_t ancestor, int signal) {
  for (const pid_t process : family_of(ancestor)) kill(process, signal);
}

/// A process that outlives us only if we are killed.
class Watchdog {
 public:
  Watchdog(pid_t program, const std::function<void()>& clean_up) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    process_ = fork();
    if (process_ == 0) {
      setsid();
      for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends[1]}) close(descriptor);
      if (char nothing = 0; read(ends[0], &nothing, 1) == 0) {
        signal_family(program, SIGKILL);
        clean_up();
      }
      _exit(0);
    }
    close(ends[0]);
    lifeline_ = ends[1];
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    if (process_ > 0 && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
    close(lifeline_);
  }

 private:
  pid_t process_ = -1;
  int lifeline_ = -1;
};

}  // namespace

ProgramEnding run_in_foreground(const std::vector<std::string>& command,
                                const std::map<int, int>& descriptors,
                                const std::function<void()>& clean_up) {
  const pid_t program = spawn(command, descriptors, ChildRole::users_program);
  sigset_t awaited, before;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&awaited, signal);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const Watchdog watchdog(program, clean_up);

  ProgramEnding ending;
  int status = 0;
  while (waitpid(program, &status, WNOHANG) == 0) {
    siginfo_t origin{};
    const int signal = sigwaitinfo(&awaited, &origin);
    if (signal < 0 || signal == SIGCHLD) continue;
    if (signal == SIGUSR1 || signal == SIGUSR2) {  // A scheduler's notice, which helpers would die of.
      kill(program, signal);
      continue;
    }
    ending.was_interrupted = true;
    // The terminal has sent its own to the program too.
    if (origin.si_code != SI_KERNEL) signal_family(program, signal);
  }
  for (const timespec at_once{}; sigtimedwait(&awaited, nullptr, &at_once) > 0;) {
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  ending.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  ending.was_interrupted |= ending.code == 128 + SIGINT || ending.code == 128 + SIGTERM;
  return ending;
}

}  // namespace sdpa
