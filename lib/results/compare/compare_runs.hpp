// Compares two stored runs.
#pragma once

#include <string>

#include "results/compare/comparison.hpp"
#include "results/results.hpp"

namespace sdpa {

struct CompareOptions {
  double threshold = 0.05;
  bool strict = false;
  bool ignore_environment = false;
};

/// Throws an InputError for runs that cannot be compared: from CSV, or from another device, thread count or
/// timing mode.
Comparison compare_runs(const NamedResults& base, const NamedResults& next, const CompareOptions& options);

}  // namespace sdpa
