#include "run/machine_limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backends/cpu_launcher.hpp"
#include "backends/kernel_params.hpp"
#include "core/dtype.hpp"
#include "core/work.hpp"
#include "kernels/cpu/limits.hpp"
#include "support/host.hpp"

namespace sdpa {
namespace {

/// Rounded down to a power of two, or one and a half times one: a smaller set is faster, so the limit stays
/// one.
std::int64_t working_set_of(const Problem& problem, CacheMode cache) {
  static const auto beyond_caches =
      static_cast<double>(std::min(8 * total_cache_bytes(), free_host_memory() / 4));
  const double bytes =
      cache == CacheMode::cold ? beyond_caches : std::min(bytes_moved(problem), beyond_caches);
  const auto size = static_cast<std::uint64_t>(std::max(bytes, 16384.0));
  const std::uint64_t step = std::bit_floor(size) / 2;
  return static_cast<std::int64_t>(size / step * step);
}

}  // namespace

Limits MachineLimits::of(const Problem& problem, double most_age_ms) {
  const DeviceInfo& device = setup_.device;
  if (setup_.workers.device.kind != DeviceKind::cpu) {
    const auto peak = device.peak_flops.find(problem.dtype);
    return {peak == device.peak_flops.end() ? std::nullopt : std::optional(peak->second),
            device.peak_bytes_per_second};
  }
  // The peak is that of our own loops, which know no other.
  const DType dtype = problem.source_dtype();
  if (std::ranges::count(basic_dtypes, dtype) == 0) return {};
  // Such a case never runs, and measuring the bandwidth at its size would itself pass the limit.
  const bool fits = tensor_bytes(problem) <= static_cast<double>(setup_.trial.memory_limit);
  const std::int64_t working_set = fits ? working_set_of(problem, setup_.trial.timer.cache) : 16384;
  const auto refresh = [&](Peak& peak, const auto& measure) {
    if (peak.rate == 0 || peak.since_reading.milliseconds() >= most_age_ms) {
      ThreadPool pool(setup_.workers.threads);
      peak.rate = std::max(peak.rate, measure(workers_of(pool)));
      peak.since_reading = {};
    }
    return peak.rate;
  };
  return {refresh(flops_[dtype],
                  [&](const auto& workers) { return kernels::cpu::peak_flops(element_of(dtype), workers); }),
          refresh(bandwidths_[working_set], [&](const auto& workers) {
            return kernels::cpu::peak_bytes_per_second(working_set, workers);
          })};
}

void MachineLimits::place(std::span<Row> rows) {
  if (std::ranges::none_of(rows, [](const Row& row) { return row.timing.has_value(); })) return;
  for (int attempt = 0; attempt < 3 && (attempt == 0 || std::ranges::any_of(rows, casts_doubt_on_limits));
       ++attempt) {
    const Limits limits = attempt == 0 ? of(rows[0].item.problem) : of(rows[0].item.problem, 0);
    for (Row& row : rows) place_on_roofline(row, limits);
  }
  for (Row& row : rows) {
    if (!is_above_roofline(row)) continue;
    row.warnings.push_back(
        fmt::format("it is {:.3g} times as fast as this machine's limits allow: it skips work, or has a "
                    "cache or a matrix unit that "
                    "they do not count",
                    *row.fraction_of_roofline));
  }
}

}  // namespace sdpa
