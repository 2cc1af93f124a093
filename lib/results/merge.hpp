// Joins the shards of one sweep.
#pragma once

#include <string>
#include <vector>

#include "results/results.hpp"

namespace sdpa {

struct Merged {
  /// In the sweep's order. Of a doubled row the first is kept. It is complete if no row is missing.
  Results results;
  std::vector<std::string> faults;  ///< Missing and doubled rows.
  std::vector<std::string> warnings;
};

/// Throws an InputError if the parts are not of one sweep, or if a later release wrote one.
Merged merge_results(std::vector<NamedResults> parts);

}  // namespace sdpa
