// Kernels whose results the host can work out for itself.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace instructions {

/// What one expression gave for the same inputs, on the emulated GPU and compiled for the host.
struct Comparison {
  std::string expression;
  double tolerance;  ///< Relative. Zero asks for the same bits, or two NaNs.
  std::vector<double> emulated, host;
};

std::vector<Comparison> compare_with_host();

/// For each of 64 threads: shuffles, votes, a reducing barrier and atomics, after loops of unequal lengths.
struct Exchange {
  int butterfly, up, down, indexed, count, steps, total;
  unsigned ballot;
};
std::vector<Exchange> exchange();

/// start + left . right, by one mma of 16 float16 values on each side.
float multiply(const std::vector<float>& left, const std::vector<float>& right, float start);

/// What atomic additions of `first` and `second` leave in global memory, and in shared memory.
std::vector<float> add_atomically(float first, float second);

/// What a cp.async of `value` leaves, with a predicate for whether to ignore its source.
int copy_unless(int value, bool ignores);

}  // namespace instructions
