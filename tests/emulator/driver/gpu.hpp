// The one emulated GPU, which the stand-in driver, runtime and cuBLAS share.
#pragma once

#include <mutex>

#include "emulator/driver/api.hpp"
#include "emulator/machine/fault.hpp"
#include "emulator/machine/grid.hpp"

namespace sdpa::emulator {

/// The limits that differ between GPUs. SDPA_EMULATED_GPU picks one by its compute capability.
struct Model {
  int compute_capability;
  int multiprocessors;
  int shared_bytes_with_opt_in;
  int resident_threads;  ///< On one multiprocessor.
};

inline constexpr int default_shared_bytes = 48 * 1024;
/// Whatever it does, so that a test knows what a timer must read, and nobody takes that for a speed.
inline constexpr double launch_ms = 0.05;

using Work = std::function<void()>;

struct Gpu {
  std::optional<Model> model;  ///< Absent if the one asked for is unknown.
  int driver_version = 0;      ///< Such as 12040; zero if the one asked for cannot be read.
  /// Work runs when the host waits for it, as a timer needs. Otherwise it runs when it is queued.
  bool timed = false;
  std::optional<Schedule> schedule;  ///< Absent if the one asked for cannot be read.

  std::recursive_mutex mutex;
  bool initialised = false;
  GlobalMemory memory;
  std::vector<Counters> launches;
  Allowances allowed;
  /// Once set, every call in the context returns it. The report stands in for CUDA's description of it.
  cu::Result fault = cu::Result::success;
  std::string fault_report;
  bool hung = false;        ///< A kernel never ends, so nothing after it runs.
  double clock_ms = 0;      ///< Made up: only launches advance it.
  std::vector<Work> queue;  ///< One for all streams.
  /// The streams that are being captured, and the work so far; none once the capture is spoilt.
  std::map<cu::Stream, std::optional<std::vector<Work>>> captures;
};

Gpu& gpu();
cu::Context& current_context();

/// The frame of a call that needs cuInit: the lock, and a Fault as a refusal.
cu::Result device_call(const std::function<cu::Result()>& body);
/// The frame of a call that also needs a current context, and fails once that has had a fault.
cu::Result context_call(const std::function<cu::Result()>& body);

/// Queues the work, or records it if the stream is being captured. As on a GPU, a Fault fails later calls
/// only.
cu::Result enqueue(cu::Stream stream, const Work& work);
void run_queue();
/// Runs the queue and returns the fault, if any. If the GPU has hung, it never returns.
cu::Result wait_until_idle();

/// Makes the fault last.
cu::Result stop(const Fault& fault);
/// Explains on standard error why a call is refused, which CUDA's codes cannot.
cu::Result refuse(cu::Result code, const std::string& why);

}  // namespace sdpa::emulator
