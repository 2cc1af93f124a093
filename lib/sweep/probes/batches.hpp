// Batches in which a kernel is likely to divide its work otherwise than for one sequence.
#pragma once

#include "sweep/probes/probes.hpp"

namespace sdpa {

/// The probe with more sequences: a few more, and as many as are affordable. In a ragged batch they have
/// other lengths. None if a tensors file fixes the shapes.
std::vector<Probe> in_larger_batches(const Probe& probe);

/// Decoding and prefill in such batches.
std::vector<Probe> invariance_cases(DType dtype, Pass pass);

}  // namespace sdpa
