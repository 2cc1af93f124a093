// Where a noisy series moves from one level to another.
#pragma once

#include <vector>

namespace sdpa {

/// The positions, in order, at which a new level starts. A level lasts two values or more, so a lone spike is
/// none, and differs from the one before by `least_size` or more. Pure noise gives a step with a chance of
/// about `false_rate`.
std::vector<std::size_t> find_steps(std::vector<double> values, double least_size, double false_rate);

}  // namespace sdpa
