// What a probe costs, by a model and not by the clock, so that a plan is the same on every machine.
#pragma once

#include "sweep/probes/probes.hpp"

namespace sdpa {

/// Roughly, in milliseconds of one core: making the inputs, the reference, and a kernel in plain PyTorch.
double cost_of(const Probe& probe);
/// Whether a kernel that keeps all the scores, and copies K and V for each head, takes it in 2 GB.
bool fits_a_naive_kernel(const Problem& problem);

}  // namespace sdpa
