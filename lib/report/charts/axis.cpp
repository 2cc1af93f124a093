#include "report/charts/axis.hpp"

#include <algorithm>
#include <cmath>

namespace sdpa::charts {
namespace {

constexpr double widest_linear_span = 30;
constexpr double narrowest_logarithmic_span = 4;
constexpr int most_steps = 5;

Axis linear_axis(double most, Unit unit) {
  const bool binary = unit == Unit::bytes;
  double step = binary ? std::max(1.0, std::exp2(std::ceil(std::log2(most / most_steps))))
                       : std::pow(10, std::floor(std::log10(most / most_steps)));
  for (const double factor : {2.0, 2.5, 2.0}) {
    if (most / step > most_steps) step *= factor;
  }
  Axis axis;
  const int steps = static_cast<int>(std::ceil(most / step));
  for (int i = 0; i <= steps; ++i) axis.ticks.push_back({i * step, format_tick(i * step, unit)});
  axis.high = steps * step;
  return axis;
}

/// Round values, from one at or below `least` to one at or above `most`.
std::vector<double> logarithmic_steps(double least, double most, bool binary) {
  const double base = binary ? 2 : 10;
  const int first = static_cast<int>(std::floor(std::log(least) / std::log(base)));
  const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log(most) / std::log(base))));
  const int stride = (last - first + most_steps) / (most_steps + 1);
  std::vector<double> steps;
  for (int power = first; power < last + stride; power += stride) {
    steps.push_back(std::pow(base, power));
    if (!binary && most / least < 60) steps.insert(steps.end(), {2 * steps.back(), 5 * steps.back()});
  }
  while (steps.size() > 2 && steps[1] <= least) steps.erase(steps.begin());
  while (steps.size() > 2 && steps[steps.size() - 2] >= most) steps.pop_back();
  return steps;
}

}  // namespace

double Axis::share(double value) const {
  value = std::clamp(value, low, high);
  const double part =
      logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return std::isfinite(part) ? part : 0.5;
}

Axis fit_axis(const std::vector<double>& values, Unit unit, Spacing spacing) {
  double least = INFINITY;
  double most = 0;
  for (const double value : values) {
    if (value > 0) least = std::min(least, value);
    most = std::max(most, value);
  }
  if (most == 0) return {.ticks = {{0, "0"}}};
  const bool is_rate = unit == Unit::tflops || unit == Unit::gb_per_s || unit == Unit::share;
  if (spacing == Spacing::automatic && (is_rate || most / least <= widest_linear_span))
    return linear_axis(most, unit);

  Axis axis{.logarithmic = true};
  // No point sits on the edge, and values that hardly differ are not blown up to fill the axis.
  const double padding = std::max(1.05, std::sqrt(narrowest_logarithmic_span * least / most));
  const std::vector<double> steps = logarithmic_steps(least / padding, most * padding, unit == Unit::bytes);
  if (std::ranges::count(values, 0.0) > 0) axis.ticks.push_back({steps[0] * steps[0] / steps[1], "0"});
  for (const double step : steps) axis.ticks.push_back({step, format_tick(step, unit)});
  axis.low = axis.ticks.front().value;
  axis.high = axis.ticks.back().value;
  // Where ticks are far apart, the last could leave much of the axis empty.
  if (axis.high > 10 * most && axis.ticks.size() > 3) {
    axis.high = std::max(2 * most, axis.ticks[axis.ticks.size() - 2].value);
    axis.ticks.pop_back();
  }
  return axis;
}

Axis axis_through(std::vector<Tick> ticks) {
  const double low = ticks.front().value;
  const double high = ticks.back().value;
  const double middle = (ticks[ticks.size() / 2].value + ticks[(ticks.size() - 1) / 2].value) / 2;
  return {low, high, low > 0 && high / low >= 4 && middle < 0.45 * (low + high), std::move(ticks)};
}

}  // namespace sdpa::charts
