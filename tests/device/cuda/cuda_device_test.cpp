#include "device/cuda/cuda_device.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "device/cuda/check.hpp"
#include "device/cuda/cuda_stream.hpp"
#include "device/cuda/gpu_info.hpp"
#include "device/cuda/peaks.hpp"
#include "device/cuda/timing_kernels.hpp"
#include "emulator/emulator.hpp"
#include "sdpa/sdpa.hpp"
#include "simulated_gpu.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

using namespace sdpa;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

namespace {

struct Simulated {
  test::SimulatedGpu gpu;
  const Timer::Call call = [this] { gpu.launch(1); };
};

struct Emulated {
  Emulated() { emulator::reset(); }
  ~Emulated() { emulator::reset(); }

  ThreadPool threads{1};
  std::unique_ptr<Device> device = open_cuda_device(0, threads, std::nullopt);
  cu::Stream stream = static_cast<cu::Stream>(device->stream());
};

}  // namespace

TEST_CASE_METHOD(Simulated, "a sample is flush, hold, start, run, stop; warm leaves out the flush") {
  CHECK_THAT(gpu.make_timer({CacheMode::cold})->time(call), WithinAbs(1, 1e-9));
  CHECK(join(gpu.log, " ") == "flush hold start run stop release wait");
  CHECK(gpu.now() < 1.1);  // The hold ended at its release, and not at its limit.
  gpu.log.clear();
  gpu.make_timer({CacheMode::warm})->time(call);
  CHECK(join(gpu.log, " ") == "hold start run stop release wait");
}

TEST_CASE_METHOD(Simulated, "a sample during which the host stalled is taken again") {
  const auto timer = gpu.make_timer({});
  int calls = 0;
  const double milliseconds = timer->time([&] {
    gpu.delay_host(++calls == 1 ? 200 : 0);
    call();
  });
  CHECK_THAT(milliseconds, WithinAbs(1, 1e-9));
  CHECK(calls == 2);
  CHECK(timer->report().warnings.empty());
}

TEST_CASE_METHOD(Simulated, "the retries for a backend that always waits are bounded") {
  const auto timer = gpu.make_timer({});
  for (int sample = 0; sample < 100; ++sample) {
    timer->time([&] {
      call();
      gpu.wait_for_stream();
    });
  }
  CHECK(std::ranges::count(gpu.log, "hold") == 3);
  CHECK(std::ranges::count(gpu.log, "run") == 103);
}

TEST_CASE_METHOD(Simulated, "throttling and drift are flagged, and cost no sample") {
  const auto timer = gpu.make_timer({});
  const auto sample = [&](int count) {
    for (int i = 0; i < count; ++i) timer->time(call);
    return timer->report();
  };
  CHECK_FALSE(sample(1).figures.contains("sm_clock_mhz"));
  gpu.clocks = {.sm_mhz = 1980, .memory_mhz = 2619};
  CHECK(sample(300).warnings.empty());
  gpu.clocks = {.sm_mhz = 1400, .memory_mhz = 2619, .throttled_by = {"its power limit"}};
  const TimerReport report = sample(100);
  CHECK_THAT(join(report.warnings, "; "), ContainsSubstring("throttled by its power limit in 5 of 20") &&
                                              ContainsSubstring("between 1400 and 1980 MHz"));
  CHECK(report.figures.at("sm_clock_mhz") == 1980);
  CHECK(report.figures.at("memory_clock_mhz") == 2619);
  CHECK(report.figures.at("throttled_fraction") == 0.25);
  CHECK(std::ranges::count(gpu.log, "run") == 401);
}

TEST_CASE("peaks match the data sheets, and are absent for a GPU that we do not know") {
  const auto a100 = peak_flops("NVIDIA A100-SXM4-80GB", 80, 108, 1.41e9);
  CHECK_THAT(a100.at(DType::bfloat16), WithinRel(312e12, 0.005));
  CHECK_THAT(a100.at(DType::float32), WithinRel(19.5e12, 0.005));
  CHECK_THAT(a100.at(DType::float64), WithinRel(19.5e12, 0.005));
  CHECK_THAT(peak_flops("NVIDIA H100 80GB HBM3", 90, 132, 1.83e9).at(DType::float16),
             WithinRel(989e12, 0.005));
  CHECK_THAT(peak_flops("NVIDIA H100 80GB HBM3", 90, 132, 1.98e9).at(DType::float32),
             WithinRel(67e12, 0.005));
  CHECK_THAT(peak_flops("NVIDIA GeForce RTX 4090", 89, 128, 2.52e9).at(DType::float16),
             WithinRel(165.2e12, 0.005));
  CHECK_FALSE(peak_flops("NVIDIA H20", 90, 78, 1.98e9).contains(DType::float16));
  CHECK_FALSE(peak_flops("NVIDIA A10G", 86, 80, 1.71e9).contains(DType::float16));
  CHECK(peak_flops("NVIDIA GeForce RTX 9090", 150, 100, 3e9).empty());
}

TEST_CASE_METHOD(Emulated, "NVML is found at run time, and what it refuses is absent") {
  const Nvml nvml(0);
  CHECK(nvml.driver_version() == "580.1");
  CHECK_FALSE(nvml.power_limit_watts());
  CHECK(nvml.clocks()->sm_mhz == 1410);
  CHECK(nvml.clocks()->memory_mhz == 1593);
  CHECK(join(nvml.clocks()->throttled_by, ", ") == "its power limit, its temperature");
  CHECK_FALSE(Nvml(7).clocks());
}

TEST_CASE_METHOD(Emulated, "the emulated GPU says so, and has no timer and no peaks") {
  CHECK(device->info().emulated);
  CHECK(device->info().peak_flops.empty());
  CHECK(device->make_timer({}) == nullptr);
  CHECK(device->compute_capability() == 80);
  CHECK_THROWS_WITH(open_cuda_device(1, threads, std::nullopt), ContainsSubstring("there is no cuda:1"));
}

TEST_CASE_METHOD(Emulated, "running out of memory passes, and a fault lasts") {
  const std::int64_t free = device->free_memory();
  CHECK_THROWS_AS(device->allocate(free + 1), OutOfMemory);
  device->allocate(1024);
  CHECK(device->free_memory() == free);

  const Buffer small = device->allocate(16);
  device->fill(small.get(), 0, 16);
  const TimingKernels kernels;
  kernels.flush_cache(cu::address_of(small.get()), 32, stream);
  CHECK_THROWS_AS(device->synchronize(), DeviceFault);
  CHECK_THROWS_AS(device->allocate(1), DeviceFault);
}

TEST_CASE_METHOD(Emulated, "the library's call uses the caller's stream alone, and keeps no memory") {
  const Buffer memory = device->allocate(4096);
  device->fill(memory.get(), 0, 4096);
  const auto in = TensorView::contiguous(memory.get(), DType::float16, {1, 1, 8, 8}, device->id());
  TensorView out = in;
  out.data = static_cast<std::byte*>(memory.get()) + 2048;
  const std::int64_t free = device->free_memory();
  for (const Backend backend : {Backend::flash, Backend::efficient, Backend::math}) {
    const KernelScope only(backend);
    scaled_dot_product_attention(in, in, in, out, {.stream = stream});
    const auto launches = emulator::take_launches();
    CHECK_FALSE(launches.empty());
    for (const emulator::Counters& launch : launches) CHECK(launch.stream == stream);
    CHECK(device->free_memory() == free);
  }
}

// The emulator runs each launch at once, so these show that the calls and kernels are valid, and not their
// timing.
TEST_CASE_METHOD(Emulated, "the flush reads twice the cache and writes nothing, and a hold ends by itself") {
  const auto timed = open_timed_stream(*device, CacheMode::cold);
  timed->flush_cache();
  const double before = timed->host_ms();
  timed->hold(2);
  CHECK(timed->host_ms() - before >= 2);
  device->synchronize();
  const auto launches = emulator::take_launches();
  CHECK(launches.at(0).global_bytes_read == std::int64_t{2} * device_attribute(cu::Attribute::l2_bytes, 0));
  CHECK(launches.at(0).global_bytes_written == 0);
  CHECK(launches.at(0).stream == stream);
  CHECK(launches.at(1).stream == stream);
}

TEST_CASE_METHOD(Emulated,
                 "a graph replays what was captured; a call that cannot be captured is unsupported") {
  const auto timed = open_timed_stream(*device, CacheMode::cold);
  const Timer::Call graph = timed->capture([&] { timed->flush_cache(); });
  CHECK(emulator::take_launches().empty());
  CHECK_THROWS_AS(timed->capture([&] { device->synchronize(); }), Unsupported);
  CHECK_THROWS_WITH(timed->capture([] {}), ContainsSubstring("no work on the timed stream"));
  timed->record_start();
  graph();
  graph();
  timed->record_stop();
  CHECK(timed->wait_for_stop() > 0);
  CHECK(emulator::take_launches().size() == 2);
}
