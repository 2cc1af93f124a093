// A case's inputs are drawn by its first worker. The others read them, which is several times as fast.
#pragma once

#include "inputs/source_values.hpp"
#include "worker/settings.hpp"

namespace sdpa {

/// As fill_inputs.
SourceValues fill_shared_inputs(const Case& item, const TrialSettings& settings, const Tensors& host,
                                ThreadPool& pool);

}  // namespace sdpa
