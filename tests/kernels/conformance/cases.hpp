// Cases for our own kernels, few and small enough for every instruction set and for the emulator.
#pragma once

#include "support/random.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa::test {

/// Shapes, options, caches and the LSE. The answers to some are known in advance.
std::vector<Probe> option_cases(DType dtype, Pass pass);

struct RandomLimits {
  std::int64_t length = 300;
  std::int64_t head_dim = 256;
  std::int64_t heads = 6;
  std::int64_t batch = 3;
};

/// Lengths favour the neighbours of tile sizes.
Case random_case(Random& random, const RandomLimits& limits, DType dtype, Pass pass);

}  // namespace sdpa::test
