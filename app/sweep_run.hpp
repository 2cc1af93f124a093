// A sweep from its first case to its last: each is measured, stored and shown before the next.
#pragma once

#include "app/sweep_arguments.hpp"
#include "results/results_folder.hpp"

namespace sdpa::app {

/// Measures the rows that the folder lacks, of the cases at `positions`. Throws Interrupted.
void run_cases(const Setup& setup, const std::vector<std::size_t>& positions,
               std::vector<Contender>& contenders, bool save_tensors, ResultsFolder& folder);

/// Goes on if standard output is closed, since the results are worth more than the table.
void show(const std::string& text);

}  // namespace sdpa::app
