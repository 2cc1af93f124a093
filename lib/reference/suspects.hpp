// Chooses the rows that differ most from a screen, for the float64 reference to judge. A bad screen or a bad
// choice can only waste time or miss a fault; it cannot make a row wrong.
#pragma once

#include "reference/row_sample.hpp"
#include "reference/sketch.hpp"

namespace sdpa::reference {

struct Suspects {
  RowSample rows;
  /// For each part of the sketches. Where the screen has overflowed, it tells nothing of a row.
  std::vector<std::int64_t> rows_screened;
};

struct Expectation {
  double gradient_error;  ///< The relative error that rounding explains in this case's gradients.
  bool is_approximate;    ///< Such a kernel's small rows may be far off for their size.
};

/// Leaves out the rows of `judged`.
Suspects find_suspects(const Problem& problem, const Sketch& screen, const Sketch& results,
                       const RowSample& judged, const Expectation& expectation);

}  // namespace sdpa::reference
