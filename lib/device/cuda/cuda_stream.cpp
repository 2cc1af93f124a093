#include "device/cuda/cuda_stream.hpp"

#include <atomic>
#include <chrono>

#include "core/errors.hpp"
#include "device/cuda/check.hpp"
#include "device/cuda/timing_kernels.hpp"

namespace sdpa {
namespace {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;

Event make_event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreate(&event), "creating an event");
  return Event(event);
}

[[noreturn]] void refuse_graph(const std::string& why) {
  throw Unsupported({"it cannot be captured for --cuda-graph: " + why});
}

class CudaStream final : public TimedStream {
 public:
  CudaStream(Device& device, CacheMode cache)
      : stream_(static_cast<cudaStream_t>(device.stream())), nvml_(device.id().index) {
    void* flag = nullptr;
    check_cuda(cudaHostAlloc(&flag, sizeof(unsigned), cudaHostAllocMapped), "allocating pinned memory");
    released_.reset(static_cast<unsigned*>(flag));
    check_cuda(cudaHostGetDevicePointer(&released_on_device_, flag, 0), "mapping pinned memory");
    if (cache == CacheMode::warm) return;
    // Twice the cache's size, since replacement is not strictly least-recently-used.
    eviction_bytes_ = 2 * std::int64_t{device_attribute(cudaDevAttrL2CacheSize, device.id().index)};
    eviction_ = device.allocate(eviction_bytes_);
    device.fill(eviction_.get(), 0, eviction_bytes_);
  }

  ~CudaStream() override {
    release();
    discard(cudaStreamSynchronize(stream_));  // A hold may still be reading the flag.
  }

  void flush_cache() override {
    check_cuda(launch_cache_flush(eviction_.get(), eviction_bytes_, stream_), "flushing the cache");
  }

  void hold(double limit_ms) override {
    std::atomic_ref(*released_).store(0);
    check_cuda(launch_hold(static_cast<const unsigned*>(released_on_device_),
                           static_cast<std::uint64_t>(1e6 * limit_ms), stream_),
               "holding the stream");
  }
  void release() noexcept override { std::atomic_ref(*released_).store(1); }

  void record_start() override { check_cuda(cudaEventRecord(start_.get(), stream_), "recording an event"); }
  void record_stop() override { check_cuda(cudaEventRecord(stop_.get(), stream_), "recording an event"); }

  bool has_started() override {
    const cudaError_t status = cudaEventQuery(start_.get());
    if (status != cudaErrorNotReady) check_cuda(status, "running the timed work");
    discard(status);
    return status == cudaSuccess;
  }

  double wait_for_stop() override {
    check_cuda(cudaEventSynchronize(stop_.get()), "running the timed work");
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading the events");
    return milliseconds;
  }

  void wait_for_all_streams() override { check_cuda(cudaDeviceSynchronize(), "running the queued work"); }

  Timer::Call capture(const Timer::Call& call) override {
    const Graph graph = record_graph(call);
    std::size_t nodes = 0;
    check_cuda(cudaGraphGetNodes(graph.get(), nullptr, &nodes), "reading a graph");
    if (nodes == 0) refuse_graph("it puts no work on the timed stream");
    cudaGraphExec_t handle = nullptr;
    check_cuda(cudaGraphInstantiate(&handle, graph.get(), 0), "preparing a graph");
    const std::shared_ptr<CUgraphExec_st> executable(handle, Destroy<cudaGraphExecDestroy>());
    return [executable, stream = stream_] {
      check_cuda(cudaGraphLaunch(executable.get(), stream), "launching a graph");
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
    check_cuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "starting a capture");
    std::optional<std::string> failure;
    try {
      call();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    cudaGraph_t handle = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream_, &handle);
    Graph graph(handle);
    if (!failure && status == cudaSuccess) return graph;
    discard(status);
    wait_for_all_streams();  // Throws if the cause is a fault.
    refuse_graph(failure.value_or(describe(status)));
  }

  cudaStream_t stream_;
  Nvml nvml_;
  Event start_ = make_event(), stop_ = make_event();
  Owned<unsigned*, cudaFreeHost> released_;
  void* released_on_device_ = nullptr;
  Buffer eviction_;
  std::int64_t eviction_bytes_ = 0;
};

}  // namespace

std::unique_ptr<TimedStream> open_timed_stream(Device& device, CacheMode cache) {
  return std::make_unique<CudaStream>(device, cache);
}

}  // namespace sdpa
