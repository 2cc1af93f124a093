#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "run/program/tryout.hpp"

namespace {

/// The share of seeded tryouts whose interval holds `ratio`, on a machine that is noisy and slows down.
double share_holding(double ratio, double true_speedup, int rounds) {
  constexpr int tryouts = 2000;
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp)
  std::lognormal_distribution<double> noise(0, 0.03);
  int held = 0;
  for (int tryout = 0; tryout < tryouts; ++tryout) {
    std::vector<double> unchanged, candidate;
    for (int round = 0; round < rounds; ++round) {
      unchanged.push_back((1 + 0.01 * round) * noise(generator));
      candidate.push_back((1 + 0.01 * round) * noise(generator) / true_speedup);
    }
    const auto [low, high] = sdpa::speedup_of(unchanged, candidate).ci95.value_or(std::array{0.0, 0.0});
    held += low <= ratio && ratio <= high ? 1 : 0;
  }
  return static_cast<double>(held) / tryouts;
}

}  // namespace

TEST_CASE("a program's speed-up has an interval that holds the truth, and tells a gain from none") {
  for (const int rounds : {2, 3, 5, 9}) {
    CHECK(share_holding(1, 1, rounds) >= 0.95);
    CHECK(share_holding(1.2, 1.2, rounds) >= 0.95);
  }
  CHECK(share_holding(1, 1.2, 5) < 0.02);
  CHECK_FALSE(sdpa::speedup_of({2}, {1}).ci95);
}
