// What `compare` and `ab` share: their flags, their output and their exit code.
#pragma once

#include "app/command.hpp"
#include "report/comparison_formats.hpp"
#include "results/compare/compare_runs.hpp"

namespace sdpa::app {

struct Gate {
  CompareOptions options;
  ComparisonFormat format = ComparisonFormat::table;

  void add_threshold(Arguments& arguments);
  void add_format_and_strict(Arguments& arguments);
  /// Prints the comparison, and its warnings on standard error.
  Exit conclude(const Comparison& comparison) const;
};

}  // namespace sdpa::app
