#include "measure/control.hpp"

#include <array>

#include "core/stopwatch.hpp"
#include "results/statistics.hpp"

namespace sdpa {
namespace {

constexpr int tasks_for_each_thread = 8;
constexpr int steps_in_a_task = 4000;
constexpr std::size_t least_calls = 5;

/// Independent chains of vector arithmetic. Like a kernel, and unlike one long chain, they fill the core, and so
/// feel another thread that shares it.
void work() {
  using Vector = float __attribute__((vector_size(16)));
  volatile float seed = 0.5F;
  const float factor = seed;
  std::array<Vector, 12> chains{};
  for (std::size_t i = 0; i < chains.size(); ++i) chains[i] += seed + static_cast<float>(i);
  for (int step = 0; step < steps_in_a_task; ++step) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  Vector sum{};
  for (const Vector& chain : chains) sum += chain;
  seed = sum[0] + sum[1] + sum[2] + sum[3];
}

}  // namespace

double time_control(ThreadPool& threads, double beside_ms) {
  std::vector<double> times;
  for (const Stopwatch all; times.size() < least_calls || all.milliseconds() < std::min(beside_ms / 50, 20.0);) {
    const Stopwatch call;
    threads.run(std::int64_t{tasks_for_each_thread} * threads.size(), [](std::int64_t /*task*/, int /*thread*/) { work(); });
    times.push_back(call.milliseconds());
  }
  return median_of(std::move(times));
}

}  // namespace sdpa
