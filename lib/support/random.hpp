// Seeded numbers that are the same with every compiler and thread count.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

namespace sdpa {

/// SplitMix64. Each `stream` is a sequence of its own, so work can be split in any way.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  Random stream(std::uint64_t number) const { return Random(Random(Random(state_).next() ^ number).next()); }

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
  }

  /// From 0 up to 1.
  double uniform() { return static_cast<double>(static_cast<std::int64_t>(next() >> 11)) * 0x1p-53; }
  bool chance(double probability) { return uniform() < probability; }
  /// Both ends included.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(most - least + 1));
  }
  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[next() % values.size()];
  }

  /// Two standard normal numbers, by the polar method.
  std::pair<double, double> normals() {
    for (;;) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double radius = x * x + y * y;
      if (radius >= 1 || radius == 0) continue;
      const double factor = std::sqrt(-2 * std::log(radius) / radius);
      return {x * factor, y * factor};
    }
  }
  /// What `normals` would give, pair after pair, but faster. The last of an odd count is dropped.
  void fill_with_normals(std::span<double> values);

 private:
  std::uint64_t state_;
};

}  // namespace sdpa
