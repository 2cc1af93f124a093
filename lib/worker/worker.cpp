#include "worker/worker.hpp"

#include <fmt/format.h>

#include "backends/layers.hpp"
#include "backends/several_forms.hpp"
#include "core/work.hpp"
#include "device/devices.hpp"
#include "inputs/source_values.hpp"
#include "support/errors.hpp"
#include "support/host.hpp"
#include "worker/profiler_range.hpp"
#include "worker/trial.hpp"

namespace sdpa {
namespace {

void check_memory(double needed, double tensors, std::int64_t available, std::string_view what) {
  if (needed <= static_cast<double>(available)) return;
  throw OutOfMemory(fmt::format("it needs {} ({} of tensors and {} of workspace), and {} is {}",
                                format_bytes(needed), format_bytes(tensors), format_bytes(needed - tensors),
                                what, format_bytes(static_cast<double>(available))));
}

/// A quantised case's source values stay on the host until its first call is judged.
double held_bytes(const Problem& problem, const Device& device) {
  return tensor_bytes(problem) + (device.id().kind == DeviceKind::cpu ? source_bytes(problem) : 0);
}

}  // namespace

Worker::Worker(BackendFactory factory, CallWatch& watch) : factory_(std::move(factory)), watch_(watch) {}
Worker::~Worker() = default;

void Worker::open(const Request& request, Reply& reply) {
  if (!device_) {
    threads_ = std::make_unique<ThreadPool>(request.threads);
    device_ = open_device(request.device, *threads_);
  }
  reply.device = device_->info();
  const std::shared_ptr<const Implementation> attention = factory_(*device_);
  forms_ = dynamic_cast<const SeveralForms*>(attention.get());
  backend_ = with_projections(attention);
  reply.row.backend = backend_->name();
  name_ = request.name.empty() ? backend_->name() : request.name;
  reply.row.implementation = backend_->description(*device_);
  // A timer that cannot work says so now. After the backend, whose library may bring its own CUPTI.
  if (request.timer != TimerKind::events) device_->make_timer({.kind = request.timer});
  reply.timer = request.timer;
}

void Worker::assess(const Problem& problem, Reply& reply) {
  const CallWatch::Call watched(watch_);
  if (auto reasons = backend_->supports(problem, *device_); !reasons.empty())
    throw Unsupported(std::move(reasons));
  reply.row.selected = backend_->selected(problem, *device_);
  const double bytes =
      held_bytes(problem, *device_) + static_cast<double>(backend_->expected_workspace(problem, *device_));
  reply.bytes = static_cast<std::int64_t>(std::min(bytes, 0x1p62));
  reply.free_bytes = device_->free_memory();
}

void Worker::load(const Request& request, Reply& reply) {
  trial_.reset();
  assess(request.item.problem, reply);
  const double tensors = held_bytes(request.item.problem, *device_);
  const auto needed = static_cast<double>(reply.bytes);
  check_memory(needed, tensors, request.settings.memory_limit, "the memory limit");
  check_memory(needed, tensors, reply.free_bytes, "the free memory");
  if (device_->id().kind != DeviceKind::cpu) {
    const double on_host = tensors + source_bytes(request.item.problem);
    check_memory(on_host, on_host, free_host_memory(), "the host's free memory");
  }
  wrong_forms_.clear();
  while (true) {
    trial_ = std::make_unique<Trial>(*backend_, *device_, watch_, request.item, request.settings);
    // A library may choose only once it has the tensors.
    reply.row.selected = backend_->selected(request.item.problem, *device_);
    const bool is_wrong = trial_->row().status == Status::wrong && !trial_->tainted();
    if (!is_wrong || forms_ == nullptr || !forms_->pass_over_form()) return;
    wrong_forms_.push_back(fmt::format("a faster form{} is wrong: {}",
                                       reply.row.selected ? ", " + *reply.row.selected + "," : "",
                                       trial_->row().reasons.front()));
    trial_.reset();
  }
}

void Worker::dispatch(const Request& request, Reply& reply) {
  if (request.step == Step::open) return open(request, reply);
  if (request.step == Step::assess) return assess(request.item.problem, reply);
  if (request.step == Step::load) case_id_ = case_id(request.item);
  // For each step anew, since other backends run in between, and with --in-process on this very thread.
  const ProfilerRange item(case_id_), backend(name_);
  if (request.step == Step::load) load(request, reply);
  if (request.step == Step::warm_up) reply.times_ms = {trial_->warm_up()};
  if (request.step == Step::sample) reply.times_ms = trial_->sample(request.iterations);
  if (request.step == Step::finish) trial_->finish();

  const std::optional<std::string> selected = reply.row.selected;
  reply.row = trial_->row();
  reply.row.selected = selected;
  reply.row.warnings.insert(reply.row.warnings.begin(), wrong_forms_.begin(), wrong_forms_.end());
  reply.tainted = trial_->tainted();
  reply.timed = trial_->can_be_timed();
  reply.running = request.step != Step::finish && !reply.tainted;
  if (request.step == Step::finish && !reply.tainted) trial_.reset();
}

Reply Worker::handle(const Request& request) {
  Reply reply;
  const auto fail = [&](Status status, std::vector<std::string> reasons) {
    reply.row.status = status;
    reply.row.reasons = std::move(reasons);
    trial_.reset();
  };
  try {
    dispatch(request, reply);
  } catch (const InputError& error) {
    reply.input_error = error.what();
  } catch (const Unsupported& refusal) {
    fail(Status::unsupported, refusal.reasons);
    // So late it is a capture that has failed, and PyTorch's generator and allocator do not recover from
    // that.
    reply.tainted = request.step == Step::warm_up || request.step == Step::sample;
  } catch (const OverMemoryLimit& error) {
    fail(Status::out_of_memory, {error.what()});
    reply.tainted = true;
  } catch (const OutOfMemory& error) {
    fail(Status::out_of_memory, {error.what()});
  } catch (const std::bad_alloc&) {
    fail(Status::out_of_memory, {"an allocation failed"});
  } catch (const Misconduct& misconduct) {
    fail(Status::wrong, {misconduct.what()});
  } catch (const DeviceFault& fault) {
    fail(Status::crashed, {fault.what()});
    reply.tainted = true;
  } catch (const std::exception& error) {
    fail(Status::error, {error.what()});
  } catch (...) {
    fail(Status::error, {"it threw something that is not a std::exception"});
  }
  return reply;
}

}  // namespace sdpa
