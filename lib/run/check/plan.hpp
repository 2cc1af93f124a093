// Which cases `check` tries: fixed ones, and then the search.
#pragma once

#include "run/mask_function.hpp"
#include "sweep/probes/search.hpp"

namespace sdpa {

struct ProbePlan {
  SearchPlan search;
  /// A sweep's cases, or the edge cases. Each has variants, of which the first that is taken is enough.
  std::vector<std::vector<Probe>> fixed;
  bool checks_invariance = false;
  MaskFunction* mask_function = nullptr;  ///< If any, it gives each probe its mask as that runs.
};

/// The given cases or, without any, the edge cases; for invariance, in larger batches too.
/// Throws an InputError if the filter matches none.
ProbePlan make_plan(const SearchPlan& search, const std::vector<Case>& cases,
                    const std::optional<std::string>& filter, bool checks_invariance = false);

/// Offers each probe in turn. `on_refused` is given a fixed probe of which no variant was taken.
Coverage follow_plan(const ProbePlan& plan, const std::function<ProbeOutcome(const Probe&)>& try_probe,
                     const std::function<void(const Probe&)>& on_refused);

}  // namespace sdpa
