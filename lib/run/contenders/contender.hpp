// The supervisor's side of one backend. Whatever the backend does ends as a row, and a dead worker is
// replaced.
#pragma once

#include "run/contenders/worker_process.hpp"

namespace sdpa {

/// A case goes: load, then warm_up and any number of `sample`s while `timed()`, then finish.
/// Any method may throw Interrupted, or an InputError for the user's mistake.
class Contender {
 public:
  /// Starts the worker.
  Contender(BackendSpec spec, const WorkerOptions& options);

  const std::string& name() const { return spec_.name; }
  const DeviceInfo& device() const { return opened_.device; }
  /// The backend's `implementation`, or else why it is not available here.
  const Row& availability() const { return opened_.row; }
  /// Its worker ends when another starts, so no other may load a case until this has finished its own.
  bool needs_device_to_itself() const { return options_.sole_worker != nullptr; }
  /// How long its first worker took to start.
  double start_ms() const { return start_ms_; }
  /// The next case gets a new process.
  void restart();
  /// The same, and it starts now, while the caller goes on.
  void restart_ahead();
  /// For a Python worker that was given several backends: it becomes the next. False if the worker has gone.
  bool open_next(std::string name);
  void set_tolerance(std::optional<double> tolerance) { spec_.tolerance = tolerance; }

  /// Without running anything: the refusal or the selection in `row`, and `bytes`.
  Reply assess(const Case& item);

  /// Makes the first call and judges it.
  void load(const Case& item, const TrialSettings& settings);
  /// The row so far, without its timing.
  const Row& row() const { return row_; }
  /// The memory that the loaded case holds.
  std::int64_t bytes() const { return running_ ? bytes_ : 0; }
  bool timed() const { return running_ && timed_; }
  /// Returns the wall time that one sample costs, in milliseconds.
  double warm_up();
  /// Adds a repetition to the row, and returns it. Empty if the backend failed.
  std::vector<double> sample(std::int64_t iterations);
  /// Makes the last checks and frees the case's memory.
  Row finish();
  /// Of the last row that was finished, less those of its noise and of what it printed.
  const std::vector<std::string>& worker_warnings() const { return worker_warnings_; }

 private:
  Request opening() const;
  void spawn_worker();
  void start();
  void open();
  Reply ask(const Request& request);
  /// Asks, and takes the reply's news into the row.
  Reply advance(const Request& request);

  BackendSpec spec_;
  WorkerOptions options_;
  std::shared_ptr<WorkerProcess> process_;
  std::unique_ptr<CallWatch> local_watch_;
  std::unique_ptr<Worker> local_worker_;
  Reply opened_;
  Row row_;
  std::vector<std::string> worker_warnings_;
  Samples samples_;
  std::vector<double> controls_;
  std::int64_t bytes_ = 0;
  double start_ms_ = 0;
  bool is_opening_ = false;
  bool running_ = false;
  bool timed_ = false;
};

/// Summarises the samples. `row.timing` holds what the worker measured beside them.
void add_timing(Row& row, Samples samples);

}  // namespace sdpa
