// The roofline's limits: a GPU's from its properties, the CPU's measured with the threads in use.
#pragma once

#include <map>

#include "app/sweep_arguments.hpp"
#include "sweep/roofline.hpp"

namespace sdpa::app {

class MachineLimits {
 public:
  explicit MachineLimits(const Setup& setup) : setup_(setup) {}

  /// Measured on first use, so call it while the backends are idle.
  Limits of(const Problem& problem, bool measure_again = false);
  /// Fills the roofline fields of one case's rows, and warns of a row that is above it.
  void place(std::span<Row> rows);

 private:
  const Setup& setup_;
  std::map<DType, double> flops_;
  std::map<std::int64_t, double> bandwidths_;  ///< By working set.
};

}  // namespace sdpa::app
