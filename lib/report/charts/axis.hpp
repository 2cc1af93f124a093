// Ranges and ticks that a person would choose.
#pragma once

#include <string>
#include <vector>

#include "report/charts/metrics.hpp"

namespace sdpa::charts {

struct Tick {
  double value;
  std::string label;
};

struct Axis {
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<Tick> ticks;

  /// From 0 at `low` to 1 at `high`, and never outside.
  double share(double value) const;
};

enum class Spacing : std::uint8_t { automatic, logarithmic };

/// Linear from zero, unless the values span so much that the small ones would vanish. On a logarithmic axis
/// zeros get a tick of their own at the bottom.
Axis fit_axis(const std::vector<double>& values, Unit unit, Spacing spacing);

/// A tick at each of the sorted values of a swept field; logarithmic if they grow by factors.
Axis axis_through(std::vector<Tick> ticks);

}  // namespace sdpa::charts
