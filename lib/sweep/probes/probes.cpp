#include "sweep/probes/probes.hpp"

#include <algorithm>

#include "core/validate.hpp"
#include "support/text.hpp"
#include "sweep/probes/value_patterns.hpp"

namespace sdpa {

Edit Probe::all_edits() const {
  if (patterns.empty()) return edit;
  return [probe = *this](const Tensors& host) {
    if (probe.edit) probe.edit(host);
    for (const ValuePattern* pattern : probe.patterns) {
      if (pattern->write) pattern->write({probe.item.problem, host});
    }
  };
}

void Probe::fit_mask() {
  Problem& problem = item.problem;
  problem.mask = generated_mask_shape(item.mask, problem);
  for (const ValuePattern* pattern : patterns) {
    if (problem.mask && pattern->reshape) pattern->reshape(problem);
  }
}

bool Probe::is_valid() const {
  if (!item.problem.page_size && item.unused_slots != UnusedSlots::finite) return false;
  return std::ranges::all_of(patterns, [&](const ValuePattern* pattern) { return pattern->suits(item); }) &&
         !find_fault(item.problem);
}

std::string Probe::describe_inputs() const {
  std::vector<std::string> names;
  if (edit) names.push_back(item.name);
  for (const ValuePattern* pattern : patterns) names.push_back(pattern->name);
  return join(names, ", ");
}

}  // namespace sdpa
