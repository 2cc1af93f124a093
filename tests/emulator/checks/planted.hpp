// Small kernels that are right, or with `faulty` have one mistake. Each takes 64 threads and 128 integers.
#pragma once

#include <string>
#include <vector>

namespace planted {

using Kernel = void (*)(int* data, bool faulty);

struct Mistake {
  std::string name;
  Kernel kernel;
  std::string report;  ///< How the emulator's report must start.
  unsigned blocks = 1;
};

std::vector<Mistake> mistakes();

/// An instruction that the emulator lacks, and a known one with a modifier that it lacks.
std::vector<Kernel> unknown_instructions();
/// Copies the first 64 integers to the rest, with blocks of at most 64 threads. `faulty` reads every other.
Kernel copy();
/// Stores down a column of a shared tile, once and then three times in a tensor-core loop. `faulty` does
/// without the padding.
Kernel columns();
/// Each lane reads 16 bytes; `faulty` spaces them 32 apart.
Kernel wide_reads();

}  // namespace planted
