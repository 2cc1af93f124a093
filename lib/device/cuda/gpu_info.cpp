#include "device/cuda/gpu_info.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "device/cuda/check.hpp"
#include "device/cuda/nvml.hpp"
#include "device/cuda/peaks.hpp"

namespace sdpa {

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

DeviceInfo read_gpu_info(int index) {
  cudaDeviceProp gpu{};
  int driver = 0, runtime = 0;
  check_cuda(cudaGetDeviceProperties(&gpu, index), "reading the GPU's properties");
  check_cuda(cudaDriverGetVersion(&driver), "reading the driver's version");
  check_cuda(cudaRuntimeGetVersion(&runtime), "reading the runtime's version");

  DeviceInfo info{.name = gpu.name, .emulated = std::string_view(gpu.name).starts_with("Emulated GPU")};
  info.details = {{"compute_capability", fmt::format("{}.{}", gpu.major, gpu.minor)},
                  {"cuda_runtime", cuda_version_text(runtime)}};
  if (info.emulated) return info;

  const double clock_khz = device_attribute(cudaDevAttrClockRate, index);
  const double memory_clock_khz = device_attribute(cudaDevAttrMemoryClockRate, index);
  const double bus_bits = device_attribute(cudaDevAttrGlobalMemoryBusWidth, index);
  info.peak_flops =
      peak_flops(info.name, 10 * gpu.major + gpu.minor, gpu.multiProcessorCount, 1e3 * clock_khz);
  // Two transfers to a clock. A GPU that shares the host's memory does not describe it in these terms.
  if (gpu.integrated == 0 && memory_clock_khz * bus_bits > 0) {
    info.peak_bytes_per_second = 2 * 1e3 * memory_clock_khz * bus_bits / 8;
  }
  info.details.insert({{"cuda_driver", cuda_version_text(driver)},
                       {"multiprocessors", std::to_string(gpu.multiProcessorCount)},
                       {"gpu_memory", format_bytes(static_cast<double>(gpu.totalGlobalMem))},
                       {"l2_cache", format_bytes(gpu.l2CacheSize)},
                       {"ecc", gpu.ECCEnabled != 0 ? "on" : "off"},
                       {"peak_sm_clock", fmt::format("{:.0f} MHz", clock_khz / 1e3)},
                       {"peak_memory_clock", fmt::format("{:.0f} MHz", memory_clock_khz / 1e3)}});
  const Nvml nvml(index);
  if (const auto version = nvml.driver_version()) info.details["driver"] = *version;
  if (const auto watts = nvml.power_limit_watts())
    info.details["power_limit"] = fmt::format("{:.0f} W", *watts);
  return info;
}

}  // namespace sdpa
