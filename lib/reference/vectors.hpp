// The reference's inner loops, in float64.
#pragma once

#include <span>

namespace sdpa::reference {

struct Dot {
  double sum = 0;
  double squares = 0;  ///< Of the products; the rounding error grows with it.
};

Dot dot(std::span<const double> left, std::span<const double> right);
void add_scaled(std::span<double> target, double factor, std::span<const double> source);
double squared_norm(std::span<const double> values);
/// Of factor * left - right.
double squared_distance(double factor, std::span<const double> left, std::span<const double> right);

inline double square(double value) { return value * value; }

}  // namespace sdpa::reference
