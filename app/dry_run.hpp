#pragma once

#include "app/sweep_arguments.hpp"

namespace sdpa::app {

/// Prints the given cases with their work, memory and estimated time. No backend is called on data.
void print_dry_run(const Setup& setup, const std::vector<std::size_t>& positions,
                   std::vector<Contender>& contenders);

}  // namespace sdpa::app
