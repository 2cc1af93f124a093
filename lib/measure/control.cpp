#include "measure/control.hpp"

#include <algorithm>
#include <array>

#include "core/stopwatch.hpp"
#include "results/statistics.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t tasks_for_each_thread = 48;
constexpr std::size_t least_calls = 3;

using Vector = float __attribute__((vector_size(16)));
constexpr std::size_t chains = 12;
/// 192 KiB: more than a first-level cache, and less than a second.
using Terms = std::array<std::array<Vector, chains>, 1024>;

/// Independent chains of vector arithmetic on a stream of loads. Like a kernel, and unlike one long chain,
/// that fills the core, and so feels another thread that shares it.
void work(const Terms& terms) {
  volatile float opaque = 0.5F;
  const float factor = opaque;
  std::array<Vector, chains> sums{};
  for (const auto& step : terms) {
#pragma GCC unroll 12
    for (std::size_t i = 0; i < chains; ++i) sums[i] = sums[i] * factor + step[i];
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  opaque = total[0] + total[1] + total[2] + total[3];
}

}  // namespace

double time_control(ThreadPool& threads, double beside_ms) {
  static const auto terms = std::make_unique<Terms>();
  std::vector<double> times;
  for (const Stopwatch all;
       times.size() < least_calls || all.milliseconds() < std::min(beside_ms / 50, 20.0);) {
    const Stopwatch call;
    threads.run(tasks_for_each_thread * threads.size(),
                [](std::int64_t /*task*/, int /*thread*/) { work(*terms); });
    times.push_back(call.milliseconds());
  }
  return median_of(std::move(times));
}

}  // namespace sdpa
