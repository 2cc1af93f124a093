#include "core/rotation.hpp"

#include <cmath>

namespace sdpa {

void rotate_row(std::span<double> values, std::int64_t size) {
  if (size == 1) return;
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    for (std::int64_t first = 0; first < std::ssize(values); first += 2 * distance) {
      for (std::int64_t at = first; at < first + distance; ++at) {
        const double sum = values[at] + values[at + distance];
        values[at + distance] = values[at] - values[at + distance];
        values[at] = sum;
      }
    }
  }
  const double factor = 1 / std::sqrt(static_cast<double>(size));
  for (double& value : values) value *= factor;
}

}  // namespace sdpa
