// Where kernels run: memory, a queue of work, and a way to time it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel_time.hpp"
#include "sdpa/tensor.hpp"
#include "support/thread_pool.hpp"

namespace sdpa {

/// Device memory, 256-byte aligned and uninitialised. It must not outlive its Device.
using Buffer = std::unique_ptr<void, std::function<void(void*)>>;

enum class CacheMode : std::uint8_t { warm, cold };

/// On CUDA: the time between two events on the stream, or the kernels' own durations from the profiler.
enum class TimerKind : std::uint8_t { events, cupti };

struct TimerOptions {
  CacheMode cache = CacheMode::warm;
  bool cuda_graph = false;
  TimerKind kind = TimerKind::events;
};

/// What a timer saw besides the samples.
struct TimerReport {
  std::vector<std::string> warnings;
  std::map<std::string, double> figures;  ///< Such as launch_overhead_ms; the name carries the unit.
  std::optional<std::vector<KernelTime>> kernels;
};

/// Times one call at a time. One timer serves one row.
class Timer {
 public:
  using Call = std::function<void()>;
  /// Records that many calls in a CUDA graph, and returns what replays it; or nothing, to leave that to the
  /// timer.
  using Capture = std::function<Call(int calls)>;

  virtual ~Timer() = default;
  /// Milliseconds from the start of the call's work on the device to its end.
  virtual double time(const Call& call) = 0;
  /// For a timer whose samples are replays of a captured call: one more replay, so that its output can be
  /// judged. False if the samples are direct calls.
  virtual bool replay() { return false; }
  /// Asked once a row: says why, if the call leaves work running that `time` does not see.
  virtual std::optional<std::string> find_untimed_work(const Call& /*call*/) { return std::nullopt; }
  virtual TimerReport report() { return {}; }

  /// For a backend whose library must make its graphs itself.
  Capture own_capture = [](int /*calls*/) { return Call(); };
};

struct DeviceInfo {
  std::string name;  ///< The model of the processor or GPU.
  bool emulated = false;
  std::map<std::string, std::string> details;  ///< Driver, caches and the like, for the results' environment.
  /// Limits that follow from the device's properties; absent where they have to be measured.
  std::map<DType, double> peak_flops;
  std::optional<double> peak_bytes_per_second;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceId id() const = 0;
  virtual DeviceInfo info() const = 0;
  /// Major * 10 + minor on CUDA; zero on the CPU.
  virtual int compute_capability() const { return 0; }
  /// The cudaStream_t on which all work belongs; null on the CPU.
  virtual void* stream() const { return nullptr; }
  /// Runs the CPU kernels, and on every device the inputs and the reference.
  virtual ThreadPool& host_threads() const = 0;

  virtual std::int64_t free_memory() const = 0;
  /// Throws OutOfMemory. Freeing is ordered after the work already on the stream.
  virtual Buffer allocate(std::int64_t bytes) = 0;
  /// These three are ordered on the stream, and finished when they return.
  virtual void upload(void* target, const void* source, std::int64_t bytes) = 0;
  virtual void download(void* target, const void* source, std::int64_t bytes) = 0;
  virtual void fill(void* target, std::uint8_t byte, std::int64_t bytes) = 0;
  /// Waits for the stream, and throws what went wrong on it.
  virtual void synchronize() = 0;

  /// Null on an emulated device, whose times would mean nothing.
  virtual std::unique_ptr<Timer> make_timer(const TimerOptions& options) = 0;
};

/// "cpu" or "cuda:0".
inline std::string name_of(DeviceId id) {
  return id.kind == DeviceKind::cpu ? "cpu" : "cuda:" + std::to_string(id.index);
}

}  // namespace sdpa
