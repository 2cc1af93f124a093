#include "run/check/finding.hpp"

#include <algorithm>
#include <cmath>

#include "core/case_fields.hpp"

namespace sdpa {
namespace {

/// A word must be the same. Of a number or a list, it only counts that it is set.
bool has_option_of(const CaseField& field, const Case& item, const Case& shrunk) {
  if (!is_set(field, shrunk)) return true;
  if (!is_set(field, item)) return false;
  if (field.name == "pass" || field.name == "causal") return true;
  const FieldValue value = field.get(shrunk);
  return !std::holds_alternative<std::string>(value) || value == field.get(item);
}

}  // namespace

bool lacks_invariance(const Row& row) {
  return !row.reasons.empty() && row.reasons.front().starts_with(varies_with_batch);
}

std::string symptom_of(const Row& row) {
  if (lacks_invariance(row)) return std::string(varies_with_batch);
  std::string symptom = name_of(row.status);
  if (row.misplaces_non_finite)
    symptom += row.deviation && row.deviation->non_finite > 0 ? " NaN" : " not finite";
  if (row.status != Status::error || row.reasons.empty()) return symptom;
  // The exception's type, since its message may have the sizes.
  const std::string& reason = row.reasons.front();
  return symptom + reason.substr(0, reason.find_first_of(":\n0123456789"));
}

double severity_of(const Row& row) {
  double worst = 0;
  const auto add = [&](const std::optional<Deviation>& deviation) {
    if (deviation) worst = std::max(worst, deviation->worst_row_ratio.value_or(0));
  };
  add(row.deviation);
  add(row.lse_deviation);
  if (const auto& gradients = row.gradient_deviation) {
    for (const auto& deviation :
         {gradients->dq, gradients->dk, gradients->dv, gradients->dmask, gradients->dsinks, gradients->dx})
      add(deviation);
  }
  // No limit is below 2, so it failed for something else than the errors of its first call.
  return row.status != Status::wrong || row.misplaces_non_finite || worst < 2 ? INFINITY : worst;
}

bool has_all_of(const Probe& probe, const Probe& shrunk) {
  const Problem& large = probe.item.problem;
  const Problem& small = shrunk.item.problem;
  const auto is_no_smaller = [&](auto member) { return large.*member >= small.*member; };
  const auto is_present = [&](const ValuePattern* pattern) {
    return std::ranges::count(probe.patterns, pattern) > 0;
  };
  return std::ranges::all_of(std::array{&Problem::batch, &Problem::kv_heads, &Problem::seq_len,
                                        &Problem::kv_len, &Problem::head_dim, &Problem::value_dim},
                             is_no_smaller) &&
         large.heads / large.kv_heads >= small.heads / small.kv_heads &&
         (small.dtype == DType::float32 || large.dtype == small.dtype) &&
         (!shrunk.edit || (probe.edit && probe.item.name == shrunk.item.name)) &&
         std::ranges::all_of(shrunk.patterns, is_present) &&
         std::ranges::all_of(case_fields(), [&](const CaseField& field) {
           return has_option_of(field, probe.item, shrunk.item);
         });
}

bool need_the_same_options(const Probe& one, const Probe& other) {
  return std::ranges::all_of(case_fields(), [&](const CaseField& field) {
    // These two only choose the values.
    return field.name == "scale" || field.name == "distribution" ||
           is_set(field, one.item) == is_set(field, other.item);
  });
}

}  // namespace sdpa
