#include "device/cuda/cuda_stream.hpp"

#include <atomic>
#include <chrono>
#include <thread>

#include "device/cuda/check.hpp"
#include "device/cuda/gpu_info.hpp"
#include "device/cuda/timing_kernels.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

using cu::driver;
using Event = cu::Owned<cu::Event, &cu::Driver::destroy_event>;
using Graph = cu::Owned<cu::Graph, &cu::Driver::destroy_graph>;

Event make_event() {
  cu::Event event = nullptr;
  check_cuda(driver().create_event(&event, cu::event_default), "creating an event");
  return Event(event);
}

[[noreturn]] void refuse_graph(const std::string& why) {
  throw Unsupported({"it cannot be captured for --cuda-graph: " + why});
}

class CudaStream final : public TimedStream {
 public:
  CudaStream(Device& device, CacheMode cache)
      : stream_(static_cast<cu::Stream>(device.stream())),
        nvml_(device.id().index),
        resident_threads_(device_attribute(cu::Attribute::multiprocessors, device.id().index) *
                          device_attribute(cu::Attribute::threads_per_multiprocessor, device.id().index)) {
    void* flag = nullptr;
    check_cuda(driver().allocate_pinned(&flag, sizeof(unsigned), cu::host_memory_mapped),
               "allocating pinned memory");
    released_.reset(static_cast<unsigned*>(flag));
    check_cuda(driver().map_pinned(&released_on_device_, flag, 0), "mapping pinned memory");
    if (cache == CacheMode::warm) return;
    // Twice the cache's size, since replacement is not strictly least-recently-used.
    eviction_bytes_ = 2 * std::int64_t{device_attribute(cu::Attribute::l2_bytes, device.id().index)};
    eviction_ = device.allocate(eviction_bytes_);
    device.fill(eviction_.get(), 0, eviction_bytes_);
  }

  ~CudaStream() override {  // NOLINT(bugprone-exception-escape): the driver is loaded by now.
    release();
    driver().synchronize_stream(stream_);  // A hold may still be reading the flag.
  }

  void flush_cache() override {
    kernels_.flush_cache(cu::address_of(eviction_.get()), eviction_bytes_, stream_);
  }

  void hold(double limit_ms) override {
    std::atomic_ref(*released_).store(0);
    kernels_.hold(released_on_device_, static_cast<std::uint64_t>(1e6 * limit_ms), stream_);
  }
  void occupy(double limit_ms) override {
    wait_for_all_streams();
    std::atomic_ref(*released_).store(0);
    kernels_.occupy(resident_threads_, released_on_device_, static_cast<std::uint64_t>(1e6 * limit_ms),
                    stream_);
    // An idle GPU starts a kernel within microseconds.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  void release() noexcept override { std::atomic_ref(*released_).store(1); }

  void record_start() override {
    check_cuda(driver().record_event(start_.get(), stream_), "recording an event");
  }
  void record_stop() override {
    check_cuda(driver().record_event(stop_.get(), stream_), "recording an event");
  }

  bool has_started() override {
    const cu::Result status = driver().query_event(start_.get());
    if (status != cu::Result::not_ready) check_cuda(status, "running the timed work");
    return status == cu::Result::success;
  }

  double wait_for_stop() override {
    check_cuda(driver().synchronize_event(stop_.get()), "running the timed work");
    float milliseconds = 0;
    check_cuda(driver().get_elapsed_time(&milliseconds, start_.get(), stop_.get()), "reading the events");
    return milliseconds;
  }

  void wait_for_all_streams() override {
    check_cuda(driver().synchronize_context(), "running the queued work");
  }

  Timer::Call capture(const Timer::Call& call) override {
    const Graph graph = record_graph(call);
    std::size_t nodes = 0;
    check_cuda(driver().get_graph_nodes(graph.get(), nullptr, &nodes), "reading a graph");
    if (nodes == 0) refuse_graph("it puts no work on the timed stream");
    cu::GraphExecutable handle = nullptr;
    check_cuda(driver().instantiate_graph(&handle, graph.get(), 0), "preparing a graph");
    const std::shared_ptr<CUgraphExec_st> executable(handle, driver().destroy_graph_executable);
    return [executable, stream = stream_] {
      check_cuda(driver().launch_graph(executable.get(), stream), "launching a graph");
    };
  }

  double host_ms() override {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }
  std::optional<Clocks> read_clocks() override { return nvml_.clocks(); }

 private:
  Graph record_graph(const Timer::Call& call) {
    // Only this thread is barred from unsafe calls meanwhile: others may belong to the backend's library.
    check_cuda(driver().begin_capture(stream_, cu::CaptureMode::this_thread), "starting a capture");
    std::optional<std::string> failure;
    try {
      call();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    cu::Graph handle = nullptr;
    const cu::Result status = driver().end_capture(stream_, &handle);
    Graph graph(handle);
    if (!failure && status == cu::Result::success) return graph;
    wait_for_all_streams();  // Throws if the cause is a fault.
    refuse_graph(failure.value_or(describe(status)));
  }

  cu::Stream stream_;
  Nvml nvml_;
  int resident_threads_;
  TimingKernels kernels_;
  Event start_ = make_event(), stop_ = make_event();
  cu::Owned<unsigned*, &cu::Driver::free_pinned> released_;
  cu::Address released_on_device_ = 0;
  Buffer eviction_;
  std::int64_t eviction_bytes_ = 0;
};

}  // namespace

std::unique_ptr<TimedStream> open_timed_stream(Device& device, CacheMode cache) {
  return std::make_unique<CudaStream>(device, cache);
}

}  // namespace sdpa
