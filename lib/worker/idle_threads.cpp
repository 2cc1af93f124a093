#include "worker/idle_threads.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "support/stopwatch.hpp"

namespace sdpa {
namespace {

bool other_threads_are_running() {
  std::error_code ignored;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    if (task.path().filename() == std::to_string(syscall(SYS_gettid))) continue;
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    if (const std::size_t name_end = status.rfind(')');
        name_end != std::string::npos && status.substr(name_end, 3) == ") R") {
      return true;
    }
  }
  return false;
}

}  // namespace

bool await_idle_threads() {
  for (const Stopwatch waiting; waiting.milliseconds() < 1000;) {
    if (!other_threads_are_running()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return false;
}

}  // namespace sdpa
