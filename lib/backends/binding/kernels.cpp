#include "backends/binding/kernels.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "backends/applicable.hpp"
#include "backends/kernel_params.hpp"
#include "backends/launcher.hpp"
#include "backends/own_backends.hpp"
#include "backends/plugins/plugin_backend.hpp"
#include "device/devices.hpp"
#include "support/errors.hpp"

namespace sdpa::binding {
namespace {

std::atomic<ThreadPool::Team> shared_team = nullptr;

/// A forward pass is refused if the backward pass that is to follow would be.
Reasons refusals_of(const Implementation& backend, Problem problem, const PackedCall& packed,
                    const Device& device) {
  if (packed.row_statistics != nullptr) problem.pass = Pass::forward_backward;
  return backend.supports(problem, device);
}

std::unique_ptr<Device> device_of(const PackedCall& packed, ThreadPool& threads) {
  try {
    return open_device(packed.device(), threads, packed.stream);
  } catch (const InputError& error) {
    throw Unsupported({error.what()});
  }
}

class OwnKernel final : public Kernel {
 public:
  explicit OwnKernel(const Implementation& backend) : backend_(backend) {}

  Reasons ask(const PackedCall& packed) override {
    return refusals_of(backend_, unpack(packed).problem, packed, *device_of(packed, threads_for(packed)));
  }

  Reasons run(const PackedCall& packed) override {
    const LibraryCall call = unpack(packed);
    const std::unique_ptr<Device> device = device_of(packed, threads_for(packed));
    // A model's layers make the same call one after another.
    thread_local std::map<std::pair<const Kernel*, std::int64_t>, Known> known_kernels;
    Known& known = known_kernels[{this, packed.gpu}];
    const bool trains = packed.row_statistics != nullptr;
    if (known.problem != call.problem || known.trains != trains) {
      known.refusals = refusals_of(backend_, call.problem, packed, *device);
      known.problem = call.problem;
      known.trains = trains;
    }
    if (!known.refusals.empty()) return known.refusals;
    if (!known.launcher) known.launcher = launcher_of(backend_, *device);
    const kernels::Shape shape = kernel_shape(call.problem);
    const kernels::BackwardParams params = kernel_params(shape, call.tensors, packed.row_statistics);
    const bool is_backward = call.problem.has_backward();
    const std::int64_t bytes = is_backward ? known.launcher->backward_workspace(shape, *device)
                                           : known.launcher->forward_workspace(shape, *device);
    const Buffer workspace = bytes > 0 ? device->allocate(bytes) : Buffer();
    is_backward ? known.launcher->backward(params, workspace.get(), *device)
                : known.launcher->forward(params.forward, workspace.get(), *device);
    return {};
  }

 private:
  /// The last problem, and the launcher, which may hold a library's handles.
  struct Known {
    std::optional<Problem> problem;
    bool trains = false;
    Reasons refusals;
    std::unique_ptr<Launcher> launcher;
  };

  const Implementation& backend_;
};

class PluginKernel final : public Kernel {
 public:
  explicit PluginKernel(std::string library) : library_(std::move(library)) {}

  Reasons ask(const PackedCall& packed) override {
    const std::scoped_lock held(turn_);
    if (!backend_) {
      threads_ = std::make_unique<ThreadPool>(static_cast<int>(packed.threads), shared_team);
      place_ = {packed.gpu, packed.stream};
      backend_ = load_plugin(library_, *device_of(packed, *threads_));
    }
    if (place_ != std::pair(packed.gpu, packed.stream)) return {"it was opened on another device or stream"};
    return refusals_of(*backend_, unpack(packed).problem, packed, *device_of(packed, *threads_));
  }

  /// A plan expects the same addresses in every call, so each call gets its own.
  Reasons run(const PackedCall& packed) override {
    if (Reasons reasons = ask(packed); !reasons.empty()) return reasons;
    const std::scoped_lock held(turn_);
    const LibraryCall call = unpack(packed);
    const std::unique_ptr<Device> device = device_of(packed, *threads_);
    const std::unique_ptr<Plan> plan = backend_->prepare(call.problem, *device);
    plan->run(call.tensors);
    plan->collect(call.tensors);
    return {};
  }

 private:
  std::string library_;
  std::mutex turn_;
  std::unique_ptr<ThreadPool> threads_;
  std::pair<std::int64_t, void*> place_;
  std::shared_ptr<const Implementation> backend_;
};

}  // namespace

std::unique_ptr<Kernel> own_kernel(std::string_view name) {
  if (const Implementation* const backend = find_own_backend(name); backend != nullptr && name != "auto")
    return std::make_unique<OwnKernel>(*backend);
  throw InputError(why_not_applicable(name));
}

std::unique_ptr<Kernel> plugin_kernel(std::string library) {
  return std::make_unique<PluginKernel>(std::move(library));
}

void share_threads(ThreadPool::Team team) { shared_team = team; }

ThreadPool& threads_for(const PackedCall& packed) {
  thread_local std::optional<ThreadPool> pool;
  if (!pool || pool->size() != packed.threads) pool.emplace(static_cast<int>(packed.threads), shared_team);
  return *pool;
}

}  // namespace sdpa::binding
