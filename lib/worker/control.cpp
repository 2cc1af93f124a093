#include "worker/control.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "support/statistics/statistics.hpp"
#include "support/stopwatch.hpp"
#include "worker/idle_threads.hpp"

namespace sdpa {
namespace {

constexpr double call_ms = 0.2;
constexpr std::size_t least_calls = 3;

using Vector = float __attribute__((vector_size(16)));
constexpr std::size_t chains = 12;
/// 12 KiB, which stays in the first-level cache; streaming from the second was the less steady.
using Terms = std::array<std::array<Vector, chains>, 64>;
constexpr std::size_t steps = 1024;

/// Independent chains of vector arithmetic on a stream of loads. Like a kernel, and unlike one long chain,
/// that fills the core, and so feels another thread that shares it.
void work(const Terms& terms) {
  volatile float opaque = 0.5F;
  const float factor = opaque;
  std::array<Vector, chains> sums{};
  for (std::size_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (std::size_t i = 0; i < chains; ++i) sums[i] = sums[i] * factor + terms[step % terms.size()][i];
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  opaque = total[0] + total[1] + total[2] + total[3];
}

/// Every thread works until one deadline. A fixed number of tasks would time how evenly they happen to
/// divide.
double time_one_call(ThreadPool& threads) {
  static const auto terms = std::make_unique<Terms>();
  std::atomic<std::int64_t> passes = 0;
  const Stopwatch call;
  threads.run(threads.size(), [&](std::int64_t /*task*/, int /*thread*/) {
    std::int64_t own = 0;
    for (; own == 0 || call.milliseconds() < call_ms; ++own) work(*terms);
    passes += own;
  });
  return call.milliseconds() * threads.size() / static_cast<double>(passes);
}

}  // namespace

std::optional<double> time_control(ThreadPool& threads, double beside_ms) {
  if (!await_idle_threads()) return std::nullopt;
  time_one_call(threads);  // Wakes our own.
  std::vector<double> times;
  const Stopwatch all;
  while (times.size() < least_calls || all.milliseconds() < std::min(beside_ms / 50, 20.0))
    times.push_back(time_one_call(threads));
  return median_of(std::move(times));
}

}  // namespace sdpa
