#include "worker/kernel_calls.hpp"

#include <algorithm>

namespace sdpa {

KernelCalls::KernelCalls(Device& device, CallWatch& watch, Case item, const TrialSettings& settings)
    : device_(device),
      watch_(watch),
      item_(std::move(item)),
      tensors_(item_.problem, device),
      timer_(device.make_timer(settings.timer)),
      call_([this] { plan_->run(tensors_.on_device()); }) {
  item_.problem.dropout_seed = settings.seed;
  if (timer_) timer_->own_capture = [this](int calls) { return plan_->capture(calls); };
}

void KernelCalls::prepare(const Implementation& backend) {
  const CallWatch::Call watched(watch_);
  plan_ = backend.prepare(problem(), device_);
}

void KernelCalls::resend_inputs() {
  tensors_.send_inputs();
  const CallWatch::Call watched(watch_);
  plan_->refresh_inputs();
  device_.synchronize();
}

void KernelCalls::send_inputs() {
  resend_inputs();
  if (problem().pass != Pass::backward) return;
  const CallWatch::Call watched(watch_);
  plan_->prepare_backward(tensors_.on_device());
  device_.synchronize();
}

void KernelCalls::run() {
  const CallWatch::Call watched(watch_);
  call_();
  device_.synchronize();
}

bool KernelCalls::replay() {
  const CallWatch::Call watched(watch_);
  if (!timer_ || !timer_->replay()) return false;
  device_.synchronize();
  return true;
}

double KernelCalls::time() {
  const CallWatch::Call watched(watch_);
  return timer_->time(call_);
}

std::uint64_t KernelCalls::fetch_outputs() {
  {
    const CallWatch::Call watched(watch_);
    plan_->collect(tensors_.on_device());
    device_.synchronize();
  }
  return tensors_.fetch_outputs();
}

OwnReference KernelCalls::own_reference() {
  const OwnReference own = plan_->own_reference();
  if (!own) return {};
  return [this, own](const OwnReferenceRequest& request) {
    const CallWatch::Call watched(watch_);
    own(request);
  };
}

std::optional<std::string> KernelCalls::find_untimed_work() {
  const CallWatch::Call watched(watch_);
  return timer_->find_untimed_work(call_);
}

bool KernelCalls::release_cache() {
  const CallWatch::Call watched(watch_);
  return plan_->release_cache();
}

void KernelCalls::describe(Row& row) {
  const CallWatch::Call watched(watch_);
  row.workspace_bytes = plan_->workspace_bytes();
  if (timer_) row.prepare_ms = plan_->prepare_ms();
  std::ranges::copy(plan_->warnings(), std::back_inserter(row.warnings));
}

void KernelCalls::release() {
  const CallWatch::Call watched(watch_);
  plan_.reset();
}

}  // namespace sdpa
