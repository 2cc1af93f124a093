#pragma once

#include <optional>
#include <string>

#include "core/problem.hpp"

namespace sdpa {

/// Why the problem is not attention at all, whatever the backend. Once it passes, no size in it overflows.
std::optional<std::string> find_fault(const Problem& problem);

}  // namespace sdpa
