#include "support/random.hpp"

#include <algorithm>
#include <array>

namespace sdpa {

// In stages, since a branch on each point is mispredicted too often for the logarithms to overlap.
void Random::fill_with_normals(std::span<double> values) {
  constexpr std::size_t most_pairs = 64;
  std::array<double, 2 * most_pairs> points;
  std::array<double, most_pairs> radii, factors;
  Random local = *this;
  while (!values.empty()) {
    const std::size_t count = std::min(values.size(), points.size());
    const std::size_t pairs = (count + 1) / 2;
    for (std::size_t kept = 0; kept < pairs;) {
      const double x = points[2 * kept] = 2 * local.uniform() - 1;
      const double y = points[2 * kept + 1] = 2 * local.uniform() - 1;
      const double radius = radii[kept] = x * x + y * y;
      kept += static_cast<std::size_t>(radius < 1) & static_cast<std::size_t>(radius > 0);
    }
    for (std::size_t pair = 0; pair < pairs; ++pair) factors[pair] = std::log(radii[pair]);
    for (std::size_t pair = 0; pair < pairs; ++pair)
      factors[pair] = std::sqrt(-2 * factors[pair] / radii[pair]);
    for (std::size_t at = 0; at < count; ++at) values[at] = points[at] * factors[at / 2];
    values = values.subspan(count);
  }
  *this = local;
}

}  // namespace sdpa
