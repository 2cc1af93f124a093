// How to start a backend's worker.
#pragma once

#include "worker/worker.hpp"

namespace sdpa {

struct BackendSpec {
  /// As in the results. If empty, the backend is asked for its name.
  std::string name;
  /// A program that calls serve(); it is looked for on PATH.
  std::vector<std::string> command;
  /// For running without a worker process. Empty if the backend cannot.
  BackendFactory factory;
  /// Set for an installed library, whose rows are `unsupported` if it crashes or hangs as it loads. Loading
  /// may take this long, or as long as one call may.
  std::optional<double> load_seconds;
  std::optional<double> tolerance;  ///< As --tolerance gives it.
};

class WorkerProcess;

struct WorkerOptions {
  DeviceId device;
  int threads = 1;
  double timeout_seconds = 600;  ///< For one call of the backend.
  bool in_process = false;
  TimerKind timer = TimerKind::events;
  /// Only for a GPU that takes one process at a time: the worker that has it, which the next one ends.
  std::shared_ptr<std::weak_ptr<WorkerProcess>> sole_worker;
  std::function<void(const std::string&)> note{};  ///< For the user, who is kept waiting.
};

}  // namespace sdpa
