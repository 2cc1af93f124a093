// From a case that fails to the smallest that still does.
#pragma once

#include "probes/probes.hpp"

namespace sdpa {

/// Greedy: drops the edit, then options, then makes each size smaller, and goes round until nothing helps.
/// `fails` is given valid cases only.
Probe shrink(Probe failing, const std::function<bool(const Probe&)>& fails);

}  // namespace sdpa
