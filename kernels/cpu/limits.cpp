#include "kernels/cpu/limits.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <memory>
#include <thread>

#include "kernels/cpu/arena.hpp"
#include "kernels/cpu/integer_loops.hpp"

namespace sdpa::kernels::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds duration{40};
constexpr int least_rounds = 4;

/// The best rate at which all threads together got through burst(part, round), which returns its amount of
/// work.
///
/// A round's time runs from the first thread's start to the last one's end. Adding up each thread's own best
/// would count a core twice whenever two threads take turns on it, and a cache twice whenever one pauses.
template <class Burst>
double best_rate(const Workers& workers, const Burst& burst) {
  struct Timed {
    Clock::time_point start, end;
    double work = 0;
  };
  std::vector<Timed> parts(workers.count);
  const Clock::time_point deadline = Clock::now() + duration;
  double best = 0;
  for (int round = 0; round < least_rounds || Clock::now() < deadline; ++round) {
    std::atomic<int> arrived{0};
    workers.run(workers.count, [&](Index part, int /*thread*/) {
      // Start together, but do not wait long: the caller may run the parts one after the other.
      const Clock::time_point patience = Clock::now() + std::chrono::milliseconds(1);
      for (++arrived; arrived < workers.count && Clock::now() < patience;) std::this_thread::yield();
      const Clock::time_point start = Clock::now();
      const double work = burst(part, round);
      parts[part] = {start, Clock::now(), work};
    });
    Timed all{parts[0].start, parts[0].end};
    for (const Timed& part : parts)
      all = {std::min(all.start, part.start), std::max(all.end, part.end), all.work + part.work};
    best = std::max(best, all.work / std::chrono::duration<double>(all.end - all.start).count());
  }
  return best;
}

}  // namespace

double peak_flops(Element element, const Workers& workers) {
  const Loops& all = loops();
  const auto rate_of = [&](double (*loop)(Index)) {
    constexpr Index rounds = 100'000;  // About a quarter of a millisecond: most bursts are not interrupted.
    return best_rate(workers, [&](Index /*part*/, int /*round*/) { return loop(rounds); });
  };
  if (element == Element::float64) return rate_of(all.limits.multiply_doubles);
  double best = rate_of(all.limits.multiply_floats);
  if (element == Element::bfloat16 && all.native_pairs)
    best = std::max(best, rate_of(all.limits.multiply_pairs));
  if (const IntegerLoops* integers = integer_loops_for(element))
    best = std::max(best, rate_of(integers->saturate));
  return best;
}

double peak_bytes_per_second(std::int64_t working_set_bytes, const Workers& workers) {
  constexpr Index page = 4096;
  constexpr Index least_burst = Index{4} << 20;
  const Index total = std::clamp<Index>(working_set_bytes, 1, Index{256} << 20);
  const Index share = round_up(divide_up(total, workers.count), page);
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(share * workers.count + page);
  std::byte* start = buffer.get() + (page - reinterpret_cast<std::uintptr_t>(buffer.get()) % page);
  // Pages that were never written would all be the same page of zeros.
  workers.run(workers.count,
              [&](Index part, int /*thread*/) { std::memset(start + part * share, 1, share); });

  const auto read = loops().limits.read;
  const Index passes = divide_up(least_burst, share);
  return best_rate(workers, [&](Index part, int round) {
    // How many streams at once keep memory busiest differs from one processor to the next.
    for (Index pass = 0; pass < passes; ++pass) read(start + part * share, share, Index{1} << (round % 4));
    return static_cast<double>(passes * share);
  });
}

}  // namespace sdpa::kernels::cpu
