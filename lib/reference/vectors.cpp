#include "reference/vectors.hpp"

// The sanitizers' run-time is not yet up when a clone is chosen.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define SDPA_WIDE __attribute__((target_clones("default", "arch=x86-64-v3")))
#else
#define SDPA_WIDE
#endif

namespace sdpa::reference {

SDPA_WIDE Dot dot(std::span<const double> left, std::span<const double> right) {
  double sum = 0;
  double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (std::size_t i = 0; i < left.size(); ++i) {
    const double product = left[i] * right[i];
    sum += product;
    squares += product * product;
  }
  return {sum, squares};
}

SDPA_WIDE void add_scaled(std::span<double> target, double factor, std::span<const double> source) {
#pragma omp simd
  for (std::size_t i = 0; i < target.size(); ++i) target[i] += factor * source[i];
}

SDPA_WIDE double squared_distance(double factor, std::span<const double> left,
                                  std::span<const double> right) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < left.size(); ++i) sum += square(factor * left[i] - right[i]);
  return sum;
}

double squared_norm(std::span<const double> values) { return dot(values, values).sum; }

}  // namespace sdpa::reference
