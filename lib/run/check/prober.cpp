#include "run/check/prober.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "run/check/reproducer.hpp"
#include "run/check/saved_batch.hpp"
#include "support/errors.hpp"
#include "sweep/probes/value_patterns.hpp"

namespace sdpa {
namespace {

/// The first, the last and the one with the fewest keys, of those that can be a call.
std::set<std::int64_t> sequences_to_compare(const Problem& problem) {
  std::vector<std::int64_t> entries;
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    if (problem.seq_len_of(entry) > 0 && problem.kv_len_of(entry) > 0) entries.push_back(entry);
  }
  if (entries.empty()) return {};
  return {entries.front(), entries.back(),
          std::ranges::min(entries, {}, [&](std::int64_t entry) { return problem.kv_len_of(entry); })};
}

}  // namespace

void Prober::compare_with_sequences_alone(const Case& item, const std::filesystem::path& saved, Row& row) {
  const SavedBatch batch(item, saved);
  TrialSettings settings = settings_;
  settings.check = CheckDepth::finite_only;
  settings.save_path = scratch_.path() / "alone-saved.safetensors";
  for (const std::int64_t entry : sequences_to_compare(item.problem)) {
    const Case alone = batch.alone(entry, scratch_.path() / "alone.safetensors");
    std::filesystem::remove(settings.save_path);
    contender_.load(alone, settings);
    std::optional<std::string> difference;
    if (std::filesystem::exists(settings.save_path)) {
      has_compared_ = true;
      difference = batch.difference(entry, SavedBatch(alone, settings.save_path));
    } else if (is_failure(contender_.row().status)) {
      difference = "that call fails: " + join(contender_.row().reasons, "; ");
    }
    if (!difference) continue;
    row = {.id = row.id, .item = row.item, .backend = row.backend, .status = Status::wrong};
    row.reasons = {fmt::format("{}sequence {} alone is {}, and {}", varies_with_batch, entry, case_id(alone),
                               *difference)};
    return;
  }
}

Row Prober::run(const Probe& probe) {
  has_compared_ = false;
  // Asking is cheaper than writing special inputs.
  if (probe.has_special_inputs()) {
    if (Row answer = contender_.assess(probe.item).row; answer.status == Status::unsupported) return answer;
  }
  Case item = materialize(probe, settings_.seed, scratch_.path() / "inputs.safetensors");
  if (mask_function_ != nullptr) {
    try {
      mask_function_->forget_masks();
      mask_function_->apply({&item, 1});
    } catch (const InputError& error) {
      // Its tables may end before the search's sizes do.
      return {.status = Status::unsupported, .reasons = {error.what()}};
    }
  }
  // Alone, a sequence would be entry 0 to the function.
  const bool is_masked_by_place = mask_function_ != nullptr && item.problem.mask->shape[0] > 1;
  TrialSettings settings = settings_;
  // A dropout mask is meant to depend on the place in the batch.
  const bool compares =
      checks_invariance_ && item.problem.batch > 1 && item.problem.dropout == 0 && !is_masked_by_place;
  if (compares) settings.save_path = scratch_.path() / "batch-saved.safetensors";
  contender_.load(item, settings);
  Row row =
      probe.is_repeated || contender_.row().status != Status::ok ? contender_.finish() : contender_.row();
  if (row.status == Status::error && std::ranges::any_of(probe.patterns, &ValuePattern::may_be_refused))
    row.status = Status::unsupported;
  if (row.status == Status::ok && compares) compare_with_sequences_alone(item, settings.save_path, row);
  if (row.status == Status::ok) history_.push_back(probe);
  return row;
}

Row Prober::run_afresh(const std::vector<Probe>& calls) {
  contender_.restart();
  history_.clear();
  Row row;
  for (Probe call : calls) {
    call.is_repeated = true;
    row = run(call);
  }
  return row;
}

}  // namespace sdpa
