// Each row's times over many runs, and the runs at which they moved.
#pragma once

#include "results/results.hpp"

namespace sdpa {

struct TrendPoint {
  std::size_t run;
  const Row* row;
};

struct TrendStep {
  std::size_t run;  ///< The first at the new level.
  /// The medians of the levels on either side.
  double before_ms;
  double after_ms;
  bool is_the_machine;  ///< The control workload moved with it.
};

/// One case on one backend, under conditions that can be compared.
struct Trend {
  std::string conditions;  ///< What sets them apart, if the runs have several.
  std::vector<TrendPoint> points;
  std::vector<TrendStep> steps;

  const Row& first() const { return *points[0].row; }
};

/// Puts the runs in the order of their dates, if all have one.
void sort_by_date(std::vector<NamedResults>& runs);

/// They point into the runs. A step is at least `threshold` large.
std::vector<Trend> find_trends(const std::vector<NamedResults>& runs, double threshold);

}  // namespace sdpa
