#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <thread>

#include "core/errors.hpp"
#include "core/stopwatch.hpp"
#include "io/files.hpp"
#include "measure/worker.hpp"

namespace sdpa {
namespace {

bool other_threads_are_running() {
  std::error_code ignored;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    if (const std::size_t name_end = status.rfind(')');
        name_end != std::string::npos && status.substr(name_end, 3) == ") R") {
      return true;
    }
  }
  return false;
}

/// Thread pools spin for a while after their work, some for 200 ms, and would slow the next backend's
/// samples. False if the threads are still busy after longer than that.
bool await_idle_threads() {
  for (const Stopwatch waiting; waiting.milliseconds() < 1000;) {
    if (!other_threads_are_running()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return false;
}

/// Empty once the supervisor has gone. Nothing follows a request until it is answered.
std::string read_request() {
  std::string line;
  std::array<char, 65536> block;
  while (!line.ends_with('\n')) {
    const ssize_t count = read(worker_channel, block.data(), block.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return "";
    line.append(block.data(), static_cast<std::size_t>(count));
  }
  return line;
}

}  // namespace

void serve(BackendFactory factory) {
  void* const page = mmap(nullptr, sizeof(CallWatch), PROT_READ | PROT_WRITE, MAP_SHARED, worker_watch, 0);
  if (page == MAP_FAILED) throw InputError("a worker can be started only by sdpa-bench itself");
  close(worker_watch);
  // A program that the backend starts must not keep the channel open after a crash.
  fcntl(worker_channel, F_SETFD, FD_CLOEXEC);

  Worker worker(std::move(factory), *static_cast<CallWatch*>(page));
  for (std::string line = read_request(); !line.empty(); line = read_request()) {
    Reply reply = worker.handle(decode_request(line));
    std::fflush(nullptr);
    if (!reply.tainted && !await_idle_threads()) {
      reply.row.warnings.emplace_back(
          "its threads stay busy between calls, which may slow the other backends");
    }
    if (!write_all(worker_channel, encode(reply))) return;
  }
}

}  // namespace sdpa
