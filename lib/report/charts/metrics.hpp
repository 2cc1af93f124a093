// The figures of a row that can be plotted, under their names in results.csv.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/figure_columns.hpp"

namespace sdpa::charts {

struct Metric {
  std::string name;
  std::string title;
  Unit unit;
  std::function<std::optional<double>(const Row&)> read;

  /// Absent unless it can be drawn: finite, and not negative.
  std::optional<double> of(const Row& row) const;
  /// One standard deviation to either side, for the metrics that rest on the mean time.
  std::optional<std::array<double, 2>> spread_of(const Row& row) const;
  bool higher_is_better() const {
    return unit == Unit::tflops || unit == Unit::gb_per_s || unit == Unit::share || unit == Unit::speed_up;
  }
};

/// Also takes "time", "throughput", "memory", "error" and "total_error". Null if there is none.
const Metric* find_metric(std::string_view name);
std::vector<std::string> metric_names();

/// As format_value, without trailing zeros.
std::string format_tick(double value, Unit unit);

}  // namespace sdpa::charts
