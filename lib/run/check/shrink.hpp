// From a case that fails to the smallest that still does.
#pragma once

#include "core/case_fields.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

void turn_off(const CaseField& option, Case& item);

/// Greedy: drops special inputs, then options, then makes each size smaller, and goes round until nothing
/// helps. `fails` is given valid cases only.
Probe shrink(Probe failing, const std::function<bool(const Probe&)>& fails);

}  // namespace sdpa
