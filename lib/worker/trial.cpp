#include "worker/trial.hpp"

#include <algorithm>

#include "core/work.hpp"
#include "inputs/tensor_file.hpp"
#include "support/stopwatch.hpp"
#include "worker/checks/new_inputs.hpp"
#include "worker/checks/own_dropout.hpp"
#include "worker/checks/remembered_answers.hpp"
#include "worker/profiler_range.hpp"
#include "worker/shared_inputs.hpp"

namespace sdpa {

Trial::Trial(const Implementation& backend, Device& device, CallWatch& watch, const Case& item,
             TrialSettings settings)
    : settings_(std::move(settings)),
      budget_(watch, settings_.memory_limit, tensor_bytes(item.problem)),
      calls_(device, watch, item, settings_),
      examiner_(calls_, backend, settings_, row_) {
  const SourceValues source = fill_shared_inputs(item, settings_, calls_.host(), calls_.threads());
  within_budget([&] { make_first_call(backend); });

  const ProfilerRange phase("check");
  std::optional<reference::Sketch> results = examiner_.judge_first_call(source);
  if (!settings_.save_path.empty())
    save_tensors(settings_.save_path, calls_.problem(), calls_.host(), source.tensors(), calls_.threads());
  if (settings_.check == CheckDepth::finite_only || !examiner_.is_ok()) return;
  if (examiner_.draws_own_mask()) {
    check_own_dropout(calls_, examiner_, settings_, backend.is_given_dropout_seed());
  } else {
    repeats_.emplace(calls_, examiner_, std::move(results));
  }
}

void Trial::make_first_call(const Implementation& backend) {
  const ProfilerRange phase("first call");
  const Stopwatch preparing;
  calls_.prepare(backend);
  const double prepare_ms = preparing.milliseconds();
  calls_.send_inputs();
  const Stopwatch running;
  calls_.run();
  if (can_be_timed()) row_.timing = Timing{.first_call_ms = prepare_ms + running.milliseconds()};
}

void Trial::within_budget(const std::function<void()>& calls) {
  calls_.device().id().kind == DeviceKind::cpu ? budget_.spend(calls) : calls();
}

double Trial::warm_up() {
  within_budget([&] { loop_.warm_up(); });
  return loop_.sample_cost_ms();
}

std::vector<double> Trial::sample(std::int64_t iterations) {
  std::vector<double> samples;
  within_budget([&] { samples = loop_.sample(iterations); });
  // Judging a result that differs in every call would take `ab` longer than its turns do.
  if (repeats_ && row_.deterministic.value_or(true)) repeats_->look();
  return samples;
}

void Trial::finish() {
  const ProfilerRange phase("last checks");
  if (repeats_) repeats_->look_further(settings_.repeat_ms, loop_.sample_cost_ms());
  repeats_.reset();
  if (settings_.timer.cuda_graph && examiner_.is_ok() && can_be_timed())
    check_graph_replay(calls_, examiner_, settings_.check);
  if (can_be_timed()) {
    if (auto untimed = calls_.find_untimed_work()) examiner_.taint(std::move(*untimed));
    loop_.report();
  }
  if (!tainted()) examiner_.check_damage();

  MemoryWatch memory(calls_.device());
  const bool is_backward_alone = calls_.problem().pass == Pass::backward;
  double unseen_ms = INFINITY;
  if (examiner_.is_ok() && is_backward_alone)
    unseen_ms = check_on_new_grad_out(calls_, examiner_, settings_.seed);
  if (examiner_.is_ok()) {
    unseen_ms = std::min(unseen_ms, check_on_new_inputs(calls_, examiner_, settings_.seed, memory));
    // The first call's tensors would show no fault. What quantised ones were made from is gone by now.
    if (!examiner_.is_ok() && !settings_.save_path.empty() && source_bytes(calls_.problem()) == 0)
      save_tensors(settings_.save_path, calls_.problem(), calls_.host(), calls_.host(), calls_.threads());
  }
  if (examiner_.is_ok() && can_be_timed())
    check_for_remembered_answers(calls_, examiner_, loop_, unseen_ms, settings_.seed);

  // A call of its own, since emptying a cache frees what a graph uses.
  const bool on_gpu = calls_.device().id().kind != DeviceKind::cpu;
  if (on_gpu && can_be_timed() && calls_.release_cache()) memory.watch([&] { calls_.run(); });
  calls_.describe(row_);
  if (!can_be_timed()) return;
  examiner_.forget_reference();
  calls_.release();
  row_.peak_bytes = memory.peak_over_now();
  // A GPU hands out memory in large pages, so a small workspace may not show.
  if (row_.peak_bytes && on_gpu)
    row_.peak_bytes = std::max(*row_.peak_bytes, row_.workspace_bytes.value_or(0));
  budget_.check(row_.peak_bytes.value_or(0));
}

}  // namespace sdpa
