#include "device/cuda/cuda_device.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "device/cuda/check.hpp"
#include "device/cuda/cuda_stream.hpp"
#include "device/cuda/gpu_info.hpp"

namespace sdpa {
namespace {

/// Makes a GPU the thread's current one.
class CurrentGpu {
 public:
  /// Going back is for a library's caller only, because it starts a context on a GPU that has none.
  CurrentGpu(int index, bool go_back) {
    int previous = index;
    if (go_back) check_cuda(cudaGetDevice(&previous), "reading the current GPU");
    check_cuda(cudaSetDevice(index), "starting the GPU");
    if (previous != index) previous_ = previous;
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu() {
    if (previous_) discard(cudaSetDevice(*previous_));
  }

 private:
  std::optional<int> previous_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, ThreadPool& threads, std::optional<void*> stream)
      : current_(index, stream.has_value()),
        index_(index),
        threads_(threads),
        stream_(static_cast<cudaStream_t>(stream.value_or(nullptr))) {
    if (stream) return;
    // Not cudaStreamNonBlocking: work that a backend puts on the default stream then lies between the events.
    check_cuda(cudaStreamCreate(&stream_), "creating a stream");
    own_stream_.reset(stream_);
  }

  DeviceId id() const override { return {DeviceKind::cuda, index_}; }
  DeviceInfo info() const override {
    if (!info_) info_ = read_gpu_info(index_);
    return *info_;
  }
  int compute_capability() const override {
    return 10 * device_attribute(cudaDevAttrComputeCapabilityMajor, index_) +
           device_attribute(cudaDevAttrComputeCapabilityMinor, index_);
  }
  void* stream() const override { return stream_; }
  ThreadPool& host_threads() const override { return threads_; }

  std::int64_t free_memory() const override {
    std::size_t free = 0, total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "reading the free memory");
    return static_cast<std::int64_t>(free);
  }

  Buffer allocate(std::int64_t bytes) override {
    // A library call must not wait for its caller's stream, so it borrows from the stream-ordered pool.
    // A benchmark's memory goes straight back to the driver, for the other workers.
    const bool pooled = !own_stream_ && device_attribute(cudaDevAttrMemoryPoolsSupported, index_) != 0;
    const auto size = static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1));
    void* memory = nullptr;
    const cudaError_t status = pooled ? cudaMallocAsync(&memory, size, stream_) : cudaMalloc(&memory, size);
    if (status != cudaSuccess) check_cuda(status, "allocating " + format_bytes(static_cast<double>(bytes)));
    return {memory, [pooled, stream = stream_](void* held) {
              if (!pooled) discard(cudaStreamSynchronize(stream));
              discard(pooled ? cudaFreeAsync(held, stream) : cudaFree(held));
            }};
  }

  void upload(void* target, const void* source, std::int64_t bytes) override {
    check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, stream_), "copying to the GPU");
    synchronize();
  }
  void download(void* target, const void* source, std::int64_t bytes) override {
    check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, stream_),
               "copying from the GPU");
    synchronize();
  }
  void fill(void* target, std::uint8_t byte, std::int64_t bytes) override {
    check_cuda(cudaMemsetAsync(target, byte, bytes, stream_), "filling memory");
    synchronize();
  }
  void synchronize() override { check_cuda(cudaStreamSynchronize(stream_), "running the queued work"); }

  std::unique_ptr<Timer> make_timer(const TimerOptions& options) override {
    if (info().emulated) return nullptr;
    return make_event_timer(open_timed_stream(*this, options.cache), options);
  }

 private:
  CurrentGpu current_;
  int index_;
  ThreadPool& threads_;
  cudaStream_t stream_;
  Owned<cudaStream_t, cudaStreamDestroy> own_stream_;
  mutable std::optional<DeviceInfo> info_;
};

/// CUDA has one error for a driver that is too old and for none at all.
std::string explain_driver() {
  int version = 0;
  discard(cudaDriverGetVersion(&version));
  if (version == 0) return "no NVIDIA driver is installed: ";
  return fmt::format("the driver supports CUDA {}, and this build needs {}: ", cuda_version_text(version),
                     cuda_version_text(CUDART_VERSION));
}

}  // namespace

int cuda_device_count() {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  discard(status);
  if (status == cudaSuccess) status = cudaErrorNoDevice;
  throw InputError((status == cudaErrorInsufficientDriver ? explain_driver() : "") + describe(status));
}

std::unique_ptr<Device> open_cuda_device(int index, ThreadPool& host_threads, std::optional<void*> stream) {
  const int count = cuda_device_count();
  if (index < 0 || index >= count) {
    throw InputError(fmt::format("there is no cuda:{}; the last GPU is cuda:{}", index, count - 1));
  }
  try {
    return std::make_unique<CudaDevice>(index, host_threads, stream);
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("cuda:{} cannot be used: {}", index, error.what()));
  }
}

}  // namespace sdpa
