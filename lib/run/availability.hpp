// Which of the built-in backends can run here.
#pragma once

#include "run/run_config.hpp"

namespace sdpa {

/// A row for each, with its `implementation`, or else the `reasons` why it is not available.
std::vector<Row> survey_built_in_backends(const Setup& setup);

}  // namespace sdpa
