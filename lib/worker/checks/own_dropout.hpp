#pragma once

#include "worker/checks/examiner.hpp"

namespace sdpa {

/// Judges a kernel that draws its own dropout mask, on a V that shows the mask, and then restores the inputs.
/// Unless it `is_given_seed`, two calls must draw different masks.
void check_own_dropout(KernelCalls& calls, Examiner& examiner, const TrialSettings& settings,
                       bool is_given_seed);

}  // namespace sdpa
