#include "worker/checks/examiner.hpp"

#include <fmt/format.h>

#include <thread>
#include <utility>

#include "reference/layer/layer_judge.hpp"
#include "worker/checks/screen.hpp"
#include "worker/shared_reference.hpp"

namespace sdpa {
namespace {

/// How long output that was wrong is watched for late writes.
constexpr std::chrono::milliseconds straggler_time{100};

}  // namespace

Examiner::Examiner(KernelCalls& calls, const Implementation& backend, const TrialSettings& settings, Row& row)
    : calls_(calls),
      settings_(settings),
      row_(row),
      kernel_(backend.name() == "auto" ? backend.selected(calls.problem(), calls.device()).value_or("")
                                       : backend.name()),
      draws_own_mask_(calls.problem().dropout > 0 && !backend.shares_dropout_mask()) {
  row_.tolerance = settings.tolerance ? settings.tolerance : backend.tolerance();
  row_.approximate = row_.tolerance.has_value();
}

void Examiner::condemn(std::string reason) {
  row_.status = Status::wrong;
  row_.reasons.push_back(std::move(reason));
}

void Examiner::condemn(const Judgement& judgement, std::string_view when) {
  for (const std::string& fault : judgement.faults) condemn(fmt::format("{}{}", when, fault));
  row_.misplaces_non_finite |= judgement.misplaces_non_finite;
}

void Examiner::taint(std::string reason) {
  condemn(std::move(reason));
  is_tainted_ = true;
}

void Examiner::check_damage() {
  for (std::string& reason : calls_.tensors().find_damage()) taint(std::move(reason));
}

Judgement Examiner::judge_with(OutputJudge& judge, const JudgeOptions& options, std::uint64_t inputs) const {
  const std::string& folder = settings_.reference_folder;
  return folder.empty()
             ? judge.judge()
             : judge_with_shared_rows(judge, reference_file(folder, calls_.item(), options, inputs));
}

std::optional<Deviation> Examiner::deviation_from(const Tensors& source) const {
  const Problem unquantised = calls_.problem().unquantised();
  const JudgeOptions options{calls_.device().id().kind, settings_.check, settings_.seed};
  Judge judge(unquantised, source, options, calls_.threads());
  std::optional<Deviation> total =
      judge_with(judge, options, ~calls_.tensors().input_fingerprint()).deviation;
  // Rounding is not meant to explain that error.
  if (total) total->error_ratio = total->worst_row_ratio = std::nullopt;
  return total;
}

Judgement Examiner::judge(const Call& call) {
  const std::uint64_t on_return = calls_.fetch_outputs();
  const bool unchanged = std::exchange(judged_outputs_, on_return) == on_return;
  check_damage();
  if (is_tainted_) return {};

  const JudgeOptions options{calls_.device().id().kind,
                             draws_own_mask_ && !call.reveals_mask ? CheckDepth::finite_only : call.depth,
                             settings_.seed, row_.tolerance, call.reveals_mask};
  const OwnReference own = calls_.own_reference();
  judge_.reset();
  if (calls_.problem().embed_dim) {
    judge_ = std::make_unique<LayerJudge>(calls_.problem(), calls_.host(), options, calls_.threads(), own);
  } else {
    judge_ = std::make_unique<Judge>(calls_.problem(), calls_.host(), options, calls_.threads());
  }
  Judgement judgement =
      own ? judge_->judge() : judge_with(*judge_, options, calls_.tensors().input_fingerprint());
  if (!judgement.faults.empty()) std::this_thread::sleep_for(straggler_time);
  if (calls_.fetch_outputs() != on_return) {
    taint("its output changed after the call had ended: it left work running on another thread or stream");
    return {};
  }
  condemn(judgement, call.when);
  if (!judgement.faults.empty() && unchanged && !call.if_unchanged.empty())
    condemn(std::string(call.if_unchanged));
  return judgement;
}

std::optional<reference::Sketch> Examiner::judge_first_call(const SourceValues& source) {
  Judgement judgement = judge({settings_.check});
  std::optional<reference::Sketch> results;
  if (is_ok() && judgement.deviation && judge_->needs_screen()) {
    results.emplace(calls_.problem(), calls_.host(), calls_.threads());
    const Screens screens(calls_, settings_, kernel_);
    if (const auto screen = screens.find()) {
      judge_->judge_suspects(*screen, *results, judgement);
      condemn(judgement, "");
      if (is_ok() && !row_.tolerance) screens.offer(*results);
    }
  }
  row_.deviation = judgement.deviation;
  row_.gradient_deviation = judgement.gradient_deviation;
  row_.lse_deviation = judgement.lse_deviation;
  if (row_.deviation && calls_.problem().is_quantised())
    row_.total_deviation = deviation_from(source.tensors());
  row_.warnings = std::move(judgement.warnings);
  return results;
}

}  // namespace sdpa
