#include <catch2/catch_test_macros.hpp>

#include "device/cuda/any_gpu/rig.hpp"
#include "device/cuda/check.hpp"
#include "device/cuda/cuda_device.hpp"
#include "device/cuda/timing_kernels.hpp"
#include "run/contenders/cupti_of_python.hpp"
#include "support/errors.hpp"
#include "support/stopwatch.hpp"

namespace sdpa::test {
namespace {

class HardwareRig final : public Rig {
 public:
  HardwareRig() {
    device_->fill(never_released_.get(), 0, sizeof(unsigned));
    cu::Stream stream = nullptr;
    check_cuda(cu::driver().create_stream(&stream, cu::stream_non_blocking), "creating a stream");
    other_stream_.reset(stream);
  }

  std::unique_ptr<Timer> make_timer(const TimerOptions& options) override {
    return device_->make_timer(options);
  }
  void launch(double milliseconds) override {
    spin(milliseconds, static_cast<cu::Stream>(device_->stream()));
  }
  void launch_on_another_stream(double milliseconds) override { spin(milliseconds, other_stream_.get()); }
  void wait_for_stream() override { device_->synchronize(); }
  void wait_for_other_stream() override {
    check_cuda(cu::driver().synchronize_stream(other_stream_.get()), "waiting");
  }
  void join_other_stream() override {
    order(other_stream_.get(), static_cast<cu::Stream>(device_->stream()));
  }
  void fork_other_stream() override {
    order(static_cast<cu::Stream>(device_->stream()), other_stream_.get());
  }
  void delay_host(double milliseconds) override {
    for (const Stopwatch delay; delay.milliseconds() < milliseconds;) {
    }
  }
  double slack_ms() const override { return 0.015; }

 private:
  static void order(cu::Stream first, cu::Stream second) {
    cu::Event event = nullptr;
    check_cuda(cu::driver().create_event(&event, cu::event_default), "creating an event");
    const cu::Owned<cu::Event, &cu::Driver::destroy_event> owned(event);
    check_cuda(cu::driver().record_event(event, first), "recording an event");
    check_cuda(cu::driver().wait_for_event(second, event, 0), "waiting for an event");
  }

  /// A hold that nobody releases lasts exactly as long as its limit, by the GPU's own clock.
  void spin(double milliseconds, cu::Stream stream) {
    kernels_.hold(cu::address_of(never_released_.get()), static_cast<std::uint64_t>(1e6 * milliseconds),
                  stream);
  }

  ThreadPool threads_{1};
  std::unique_ptr<Device> device_ = open_cuda_device(0, threads_, std::nullopt);
  TimingKernels kernels_;
  Buffer never_released_ = device_->allocate(sizeof(unsigned));
  cu::Owned<cu::Stream, &cu::Driver::destroy_stream> other_stream_;
};

}  // namespace

std::unique_ptr<Rig> make_rig() try {
  if (const char* const python = std::getenv("SDPA_TEST_PYTHON")) offer_cupti_of(python);
  return std::make_unique<HardwareRig>();
} catch (const InputError& error) {
  SKIP(error.what());
  throw;
}

}  // namespace sdpa::test
