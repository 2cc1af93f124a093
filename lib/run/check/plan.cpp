#include "run/check/plan.hpp"

#include <algorithm>
#include <ranges>

#include "core/case_fields.hpp"
#include "sweep/filter.hpp"
#include "sweep/probes/batches.hpp"

namespace sdpa {
namespace {

/// The probe, then the same in the other layout and with the head sizes that narrow kernels take.
std::vector<Probe> variants_of(const Probe& probe) {
  const Problem& given = probe.item.problem;
  std::vector<Probe> variants;
  for (const std::int64_t size : {0, 64, 128}) {
    // A larger head size is what such a probe is about.
    if (size != 0 && given.head_dim > 32) break;
    for (const Layout layout : {Layout::bhsd, Layout::bshd}) {
      Problem& problem = variants.emplace_back(probe).item.problem;
      problem.layout = layout;
      if (size != 0) problem.head_dim = problem.value_dim = size;
    }
  }
  // For a kernel that takes nothing but one kind of cache.
  for (std::size_t index = 0, plain = given.is_quantised() ? 0 : variants.size(); index < plain; ++index) {
    for (const DType cache : cache_dtypes | std::views::filter(is_quantised)) {
      Probe variant = variants[index];
      variant.item.problem.kv_dtype = cache;
      if (variant.item.problem.head_dim >= 64 && variant.is_valid()) variants.push_back(std::move(variant));
    }
  }
  return variants;
}

void keep_matching(std::vector<std::vector<Probe>>& probes, const std::string& filter) {
  std::vector<Case> cases;
  cases.reserve(probes.size());
  for (const auto& variants : probes) cases.push_back(variants.front().item);
  keep_matching_cases(cases, filter);
  std::erase_if(probes,
                [&](const auto& variants) { return std::ranges::count(cases, variants.front().item) == 0; });
}

}  // namespace

ProbePlan make_plan(const SearchPlan& search, const std::vector<Case>& cases,
                    const std::optional<std::string>& filter, bool checks_invariance) {
  ProbePlan plan{.search = search, .checks_invariance = checks_invariance};
  for (const Case& item : cases) plan.fixed.push_back({{item}});
  for (std::size_t index = 0; checks_invariance && index < cases.size(); ++index) {
    // They are not the user's own, so the case itself stands in for any that the kernel refuses.
    for (const Probe& crowded : in_larger_batches({cases[index]}))
      plan.fixed.push_back({crowded, {cases[index]}});
  }
  for (const Pass pass : cases.empty() ? search.passes : std::vector<Pass>()) {
    // It would repeat forward_backward; the search covers what differs.
    if (pass == Pass::backward && std::ranges::count(search.passes, Pass::forward_backward) != 0) continue;
    for (const DType dtype : search.dtypes) {
      if (checks_invariance && pass == search.passes.front())
        std::ranges::transform(invariance_cases(dtype, pass), std::back_inserter(plan.fixed), variants_of);
      std::ranges::transform(edge_cases(dtype, pass), std::back_inserter(plan.fixed), variants_of);
    }
  }
  std::erase_if(plan.fixed, [&](const std::vector<Probe>& variants) {
    return std::ranges::any_of(search.options_left_off, [&](const std::string& name) {
      return is_set(*find_case_field(name), variants.front().item);
    });
  });
  if (filter) keep_matching(plan.fixed, *filter);
  return plan;
}

Coverage follow_plan(const ProbePlan& plan, const std::function<ProbeOutcome(const Probe&)>& try_probe,
                     const std::function<void(const Probe&)>& on_refused) {
  for (const std::vector<Probe>& variants : plan.fixed) {
    ProbeOutcome outcome = ProbeOutcome::refused;
    for (auto variant = variants.begin(); variant != variants.end() && outcome == ProbeOutcome::refused;
         ++variant)
      outcome = try_probe(*variant);
    if (outcome == ProbeOutcome::stop) return {};
    if (outcome == ProbeOutcome::refused) on_refused(variants.front());
  }
  return search_by_coverage(plan.search, try_probe);
}

}  // namespace sdpa
