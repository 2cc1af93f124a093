#pragma once

#include <string>

#include "results/compare/compare_runs.hpp"

namespace sdpa {

/// The comparison as HTML, or why there can be none.
std::string comparison_section(const NamedResults& base, const NamedResults& next,
                               const CompareOptions& options);

}  // namespace sdpa
