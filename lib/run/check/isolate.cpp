#include "run/check/isolate.hpp"

#include <algorithm>
#include <set>

#include "core/case_fields.hpp"
#include "run/check/shrink.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr double plain_severity = 100;

/// The fields in which two calls differ.
std::vector<const CaseField*> differences(const Case& one, const Case& other) {
  std::vector<const CaseField*> fields;
  for (const CaseField& field : case_fields()) {
    const bool are_off = field.is_option && !is_set(field, one) && !is_set(field, other);
    if (!field.classes.empty() && !are_off && field.get(one) != field.get(other)) fields.push_back(&field);
  }
  return fields;
}

/// What is to `changed` as `earlier` is to `last`.
std::optional<Probe> keeping_differences(const Probe& earlier, const Probe& last, const Probe& changed) {
  Probe result = changed;
  if (earlier.describe_inputs() != last.describe_inputs()) {
    result.item.name = earlier.item.name;
    result.edit = earlier.edit;
    result.patterns = earlier.patterns;
  }
  try {
    for (const CaseField* field : differences(earlier.item, last.item)) {
      const bool is_off = field->is_option && !is_set(*field, earlier.item);
      is_off ? turn_off(*field, result.item) : field->set(result.item, field->get(earlier.item));
    }
  } catch (const InputError&) {
    return std::nullopt;
  }
  const Problem& problem = result.item.problem;
  // A ragged batch sets these sizes.
  if (problem.ragged && (problem.batch != std::ssize(problem.ragged->seq_lens) ||
                         problem.seq_len != std::ranges::max(problem.ragged->seq_lens) ||
                         problem.kv_len != std::ranges::max(problem.ragged->kv_lens)))
    return std::nullopt;
  if (result.item.tensors.empty()) result.fit_mask();
  return result.is_valid() ? std::optional(result) : std::nullopt;
}

}  // namespace

Isolator::Isolator(Prober& prober, Probe failing, Row row, double seconds)
    : prober_(prober),
      history_(prober.history()),
      finding_{.first = std::move(failing), .row = std::move(row)},
      shrunk_(finding_.first),
      symptom_(symptom_of(finding_.row)),
      least_severity_(std::min(severity_of(finding_.row) / 2, plain_severity)),
      seconds_(seconds) {}

bool Isolator::is_the_same(const Row& row) const {
  return symptom_of(row) == symptom_ && severity_of(row) >= least_severity_;
}

const Probe& Isolator::shrink_in_place() {
  std::set<std::string> tried;
  return shrunk_ = shrink(finding_.first, [&](const Probe& candidate) {
           return has_time() && tried.insert(candidate.key()).second && is_the_same(prober_.run(candidate));
         });
}

bool Isolator::fail_afresh(const std::vector<Probe>& calls) {
  Row row = prober_.run_afresh(calls);
  if (!is_failure(row.status) || (!finding_.calls.empty() && !is_the_same(row))) return false;
  finding_.calls = calls;
  finding_.row = std::move(row);
  return true;
}

/// The last call is the likeliest to have left something behind, and then those most like the failing one.
bool Isolator::find_earlier_calls() {
  constexpr std::size_t most_alike = 3;
  const Probe& failing = finding_.first;
  if (history_.empty()) return false;
  if (fail_afresh({history_.back(), failing})) return true;
  std::vector<std::pair<std::size_t, std::size_t>> alike;
  for (std::size_t index = 0; index + 1 < history_.size(); ++index) {
    std::size_t distance = 0;
    for (const CaseField* field : differences(history_[index].item, failing.item))
      distance += field->is_option ? 1 : 100;
    alike.emplace_back(distance, index);
  }
  std::ranges::sort(alike);
  for (std::size_t rank = 0; rank < std::min(most_alike, alike.size()); ++rank) {
    if (fail_afresh({history_[alike[rank].second], failing})) return true;
  }
  for (std::int64_t count = 8; count < 8 * std::ssize(history_) && has_time(); count *= 8) {
    std::vector<Probe> calls(history_.end() - std::min(count, std::ssize(history_)), history_.end());
    calls.push_back(failing);
    if (fail_afresh(calls)) return true;
  }
  return false;
}

void Isolator::drop_needless_calls() {
  for (std::int64_t run = std::ssize(finding_.calls) / 2; run > 0; run = run == 1 ? 0 : (run + 1) / 2) {
    for (std::int64_t start = 0;
         start + run < std::ssize(finding_.calls) && finding_.calls.size() > 2 && has_time();) {
      std::vector<Probe> fewer = finding_.calls;
      fewer.erase(fewer.begin() + start, fewer.begin() + start + run);
      if (!fail_afresh(fewer)) start += run;
    }
  }
}

void Isolator::shrink_afresh() {
  shrink(finding_.calls.back(), [&](const Probe& candidate) {
    if (!has_time()) return false;
    if (finding_.calls.size() == 1) return fail_afresh({candidate});
    const auto earlier = keeping_differences(finding_.calls[0], finding_.calls[1], candidate);
    return earlier && fail_afresh({*earlier, candidate});
  });
}

CheckFinding Isolator::confirm() {
  if (fail_afresh({shrunk_})) return finding_;
  if (!fail_afresh({finding_.first}) && !find_earlier_calls()) return finding_;
  drop_needless_calls();
  if (finding_.calls.size() <= 2) shrink_afresh();
  return finding_;
}

}  // namespace sdpa
