#include "device/cuda/gpu_info.hpp"

#include <fmt/format.h>

#include <array>

#include "device/cuda/check.hpp"
#include "device/cuda/nvml.hpp"
#include "device/cuda/peaks.hpp"
#include "support/text.hpp"

namespace sdpa {

cu::Gpu gpu_handle(int index) {
  cu::Gpu gpu = 0;
  check_cuda(cu::driver().get_gpu(&gpu, index), "finding the GPU");
  return gpu;
}

int device_attribute(cu::Attribute attribute, int index) {
  int value = 0;
  check_cuda(cu::driver().get_attribute(&value, attribute, gpu_handle(index)),
             "reading the GPU's attributes");
  return value;
}

int compute_capability_of(int index) {
  return 10 * device_attribute(cu::Attribute::compute_capability_major, index) +
         device_attribute(cu::Attribute::compute_capability_minor, index);
}

int cuda_driver_version() {
  int version = 0;
  check_cuda(cu::driver().get_version(&version), "reading the driver's version");
  return version;
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

DeviceInfo read_gpu_info(int index) {
  std::array<char, 256> name{};
  std::size_t memory_bytes = 0;
  check_cuda(cu::driver().get_name(name.data(), name.size(), gpu_handle(index)), "reading the GPU's name");
  check_cuda(cu::driver().get_total_memory(&memory_bytes, gpu_handle(index)), "reading the GPU's memory");
  const int capability = compute_capability_of(index);

  DeviceInfo info{.name = name.data(), .emulated = cu::driver().emulation != cu::Emulation::none};
  info.details = {{"compute_capability", fmt::format("{}.{}", capability / 10, capability % 10)},
                  {"cuda_driver", cuda_version_text(cuda_driver_version())}};
  if (device_attribute(cu::Attribute::compute_mode, index) == cu::exclusive_process_mode)
    info.details["compute_mode"] = "exclusive";
  if (info.emulated) return info;

  const auto read = [&](cu::Attribute attribute) { return device_attribute(attribute, index); };
  const int multiprocessors = read(cu::Attribute::multiprocessors);
  const double clock_khz = read(cu::Attribute::clock_khz);
  const double memory_clock_khz = read(cu::Attribute::memory_clock_khz);
  const double bus_bits = read(cu::Attribute::memory_bus_bits);
  info.peak_flops = peak_flops(info.name, capability, multiprocessors, 1e3 * clock_khz);
  // Two transfers to a clock. A GPU that shares the host's memory does not describe it in these terms.
  if (read(cu::Attribute::integrated) == 0 && memory_clock_khz * bus_bits > 0) {
    info.peak_bytes_per_second = 2 * 1e3 * memory_clock_khz * bus_bits / 8;
  }
  info.details.insert({{"multiprocessors", std::to_string(multiprocessors)},
                       {"gpu_memory", format_bytes(static_cast<double>(memory_bytes))},
                       {"l2_cache", format_bytes(read(cu::Attribute::l2_bytes))},
                       {"ecc", read(cu::Attribute::ecc_enabled) != 0 ? "on" : "off"},
                       {"peak_sm_clock", fmt::format("{:.0f} MHz", clock_khz / 1e3)},
                       {"peak_memory_clock", fmt::format("{:.0f} MHz", memory_clock_khz / 1e3)}});
  const Nvml nvml(index);
  if (const auto version = nvml.driver_version()) info.details["driver"] = *version;
  if (const auto watts = nvml.power_limit_watts())
    info.details["power_limit"] = fmt::format("{:.0f} W", *watts);
  return info;
}

}  // namespace sdpa
