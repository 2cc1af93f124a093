// A worker in a process of its own, which cannot outlive this one.
#pragma once

#include <sys/types.h>

#include "run/contenders/backend_spec.hpp"
#include "support/files.hpp"

namespace sdpa {

class WorkerProcess {
 public:
  /// Throws an InputError if the command cannot be run. Call it from the main thread: a worker dies with the
  /// thread that started it.
  WorkerProcess(const BackendSpec& spec, const WorkerOptions& options);
  ~WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  /// A worker that has gone is noticed by `receive`.
  void send(const Request& request);
  /// The reply to what was sent. A crash or a timeout comes back as a tainted reply with that status. Throws
  /// Interrupted.
  Reply receive();
  /// The end of what it has printed since this was last called.
  std::string take_output();
  /// As the destructor does.
  void end();
  bool is_running() const { return process_ >= 0; }

 private:
  void read_output();
  /// Kills it and all that it has started, and returns its wait status.
  int stop();
  Reply failure(Status status, std::string reason);
  Reply crash();

  std::string name_;
  std::function<void(const std::string&)> note_;
  double timeout_seconds_;
  double load_seconds_;
  std::unique_ptr<CallWatch, void (*)(CallWatch*)> watch_;
  Descriptor channel_;
  Descriptor output_pipe_;
  pid_t process_ = -1;
  bool is_loading_ = false;
  bool has_memory_limit_ = false;
  std::string output_;
};

}  // namespace sdpa
