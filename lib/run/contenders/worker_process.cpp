#include "run/contenders/worker_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "run/contenders/interruption.hpp"
#include "run/contenders/memory_guard.hpp"
#include "support/private_text.hpp"
#include "support/spawn.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

constexpr std::size_t output_shown = 2000;
/// Far more, so that a path or a token is still whole when it is looked for. The rest of one would pass.
constexpr std::size_t output_kept = 16 * output_shown;
/// A child of the worker can hold the channel open after a crash, so the worker itself is looked at this
/// often.
constexpr double longest_wait_ms = 2000;
constexpr double least_load_seconds = 60;
constexpr double silent_load_ms = 10'000;
/// A wait that overruns by this much means that the job was suspended.
constexpr double suspension_ms = 500;
/// A scheduler ends a job by signalling its processes one by one, and may reach a worker this long before us.
constexpr int signal_spread_ms = 3000;

/// Also as a program that catches the signal reports it.
bool was_told_to_end(int status) {
  const int signal = WIFEXITED(status) ? WEXITSTATUS(status) - 128 : WTERMSIG(status);
  return signal == SIGTERM || signal == SIGKILL;
}

void send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
}

/// Without reaping it, so that its number still names its process group.
bool has_ended(pid_t process) {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(process), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

void await_end(pid_t process, double longest_ms) {
  for (const Stopwatch waiting; !has_ended(process) && waiting.milliseconds() < longest_ms;) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace

WorkerProcess::WorkerProcess(const BackendSpec& spec, const WorkerOptions& options)
    : name_(spec.name.empty() ? spec.command.back() : spec.name),
      note_(options.note),
      timeout_seconds_(options.timeout_seconds),
      load_seconds_(std::max(spec.load_seconds.value_or(least_load_seconds), timeout_seconds_)),
      watch_(nullptr, [](CallWatch* page) { munmap(page, sizeof *page); }) {
  const auto require = [&](bool done) {
    if (!done) throw_file_error("start a worker for", spec.command[0]);
  };
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  channel_ = Descriptor(ends[0]);
  const Descriptor their_channel(ends[1]);
  require(pipe2(ends.data(), O_CLOEXEC) == 0);
  output_pipe_ = Descriptor(ends[0]);
  const Descriptor their_output(ends[1]);
  fcntl(output_pipe_.get(), F_SETFL, O_NONBLOCK);

  const Descriptor no_input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor shared(memfd_create("call-watch", MFD_CLOEXEC));
  require(no_input && shared && ftruncate(shared.get(), sizeof(CallWatch)) == 0);
  void* const page = mmap(nullptr, sizeof(CallWatch), PROT_READ | PROT_WRITE, MAP_SHARED, shared.get(), 0);
  require(page != MAP_FAILED);
  watch_.reset(new (page) CallWatch);

  process_ = spawn(spec.command, {{STDIN_FILENO, no_input.get()},
                                  {STDOUT_FILENO, their_output.get()},
                                  {STDERR_FILENO, their_output.get()},
                                  {worker_channel, their_channel.get()},
                                  {worker_watch, shared.get()}});
}

WorkerProcess::~WorkerProcess() { end(); }

void WorkerProcess::end() {
  if (process_ < 0) return;
  // A moment to end by itself, in which profilers and sanitizers write their reports.
  channel_ = Descriptor();
  if (watch_->seconds_in_call() == 0) await_end(process_, 300);
  stop();
}

int WorkerProcess::stop() {
  kill(-process_, SIGKILL);
  kill(process_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(process_, -1), &status, 0);
  return status;
}

void WorkerProcess::read_output() {
  if (!output_pipe_) return;
  // As much as a pipe holds, and no more: a backend may print without end.
  std::array<char, 65536> block;
  const ssize_t count = read(output_pipe_.get(), block.data(), block.size());
  if (count == 0) output_pipe_ = Descriptor();
  if (count <= 0) return;
  output_.append(block.data(), static_cast<std::size_t>(count));
  if (output_.size() > output_kept) output_.erase(0, output_.size() - output_kept);
}

std::string WorkerProcess::take_output() {
  read_output();
  if (output_.empty()) return {};
  std::string output = without_private_text(std::exchange(output_, ""));
  if (output.size() > output_shown) output.replace(0, output.size() - output_shown, "...");
  return std::string(trim(output));
}

Reply WorkerProcess::failure(Status status, std::string reason) {
  if (process_ >= 0) stop();
  Reply reply{.row = {.status = status, .reasons = {std::move(reason)}}, .tainted = true};
  if (const std::string output = take_output(); !output.empty())
    reply.row.reasons.push_back("it printed: " + output);
  return reply;
}

Reply WorkerProcess::crash() {
  await_end(process_, 1000);
  const bool ended = has_ended(process_);
  const int status = stop();
  await_interruption(ended && was_told_to_end(status) ? signal_spread_ms : 0);
  if (!ended) return failure(Status::crashed, "the worker closed its channel");
  if (WIFEXITED(status))
    return failure(Status::crashed, fmt::format("the worker exited with code {}", WEXITSTATUS(status)));
  const int signal = WTERMSIG(status);
  return failure(Status::crashed,
                 fmt::format("the worker died of signal {} ({}){}", signal, strsignal(signal),
                             signal == SIGKILL ? ", as when the system runs out of memory" : ""));
}

void WorkerProcess::send(const Request& request) {
  is_loading_ = request.step == Step::open;
  if (request.step == Step::load) has_memory_limit_ = request.settings.memory_limit < std::int64_t{1} << 60;
  send_all(channel_.get(), encode(request));
}

Reply WorkerProcess::receive() {
  std::string line;
  std::array<char, 65536> block;
  const Stopwatch asking;
  double suspended_seconds = 0;
  MemoryGuard memory(process_, *watch_, has_memory_limit_);
  for (bool is_silent = is_loading_ && note_; !line.ends_with('\n');) {
    if (auto excess = memory.look()) return failure(Status::out_of_memory, std::move(*excess));
    if (is_silent && asking.milliseconds() > silent_load_ms) {
      is_silent = false;
      note_(fmt::format("Still waiting for {} to load; the limit is {} s", printable(name_), load_seconds_));
    }
    const double seconds_left =
        suspended_seconds + (is_loading_ ? load_seconds_ - asking.milliseconds() / 1000
                                         : timeout_seconds_ - watch_->seconds_in_call());
    if (seconds_left <= 0) {
      // A Python worker answers this with the line at which it is stuck.
      kill(process_, SIGABRT);
      await_end(process_, 1000);
      if (is_loading_) {
        return failure(
            Status::timeout,
            fmt::format("it took longer than {} s; a longer --timeout gives it more", load_seconds_));
      }
      return failure(Status::timeout,
                     fmt::format("one call took longer than the --timeout of {} s", timeout_seconds_));
    }
    std::array<pollfd, 3> sources{{{channel_.get(), POLLIN, 0},
                                   {output_pipe_.get(), POLLIN, 0},
                                   {interruption_descriptor(), POLLIN, 0}}};
    const double wait_ms = std::min({seconds_left * 1000, longest_wait_ms, memory.patience_ms()}) + 1;
    const Stopwatch waiting;
    poll(sources.data(), sources.size(), static_cast<int>(wait_ms));
    if (waiting.milliseconds() > wait_ms + suspension_ms) suspended_seconds += waiting.milliseconds() / 1000;
    throw_if_interrupted();
    if (sources[1].revents != 0) read_output();
    if (sources[0].revents == 0) {
      if (has_ended(process_)) return crash();
      continue;
    }
    const ssize_t count = read(channel_.get(), block.data(), block.size());
    if (count <= 0) return crash();
    line.append(block.data(), static_cast<std::size_t>(count));
  }
  try {
    return decode_reply(line);
  } catch (const std::exception& error) {
    return failure(Status::crashed, fmt::format("the worker's reply is garbled: {}", error.what()));
  }
}

}  // namespace sdpa
