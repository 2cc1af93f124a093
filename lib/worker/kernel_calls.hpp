// One backend, made ready for one case: its tensors, and every way in which the harness calls it.
#pragma once

#include "core/call_watch.hpp"
#include "core/implementation.hpp"
#include "inputs/case_tensors.hpp"
#include "worker/settings.hpp"

namespace sdpa {

/// Each call is under the supervisor's timeout. What the backend throws passes through.
class KernelCalls {
 public:
  /// Allocates the tensors, and leaves them to be filled.
  KernelCalls(Device& device, CallWatch& watch, Case item, const TrialSettings& settings);
  KernelCalls(const KernelCalls&) = delete;
  KernelCalls& operator=(const KernelCalls&) = delete;

  const Case& item() const { return item_; }
  const Problem& problem() const { return item_.problem; }
  Device& device() const { return device_; }
  ThreadPool& threads() const { return device_.host_threads(); }
  CaseTensors& tensors() { return tensors_; }
  const Tensors& host() const { return tensors_.on_host(); }
  /// Null on an emulated device.
  Timer* timer() const { return timer_.get(); }

  void prepare(const Implementation& backend);
  /// After the host's inputs have changed. Before a backward pass alone, this runs the forward pass.
  void send_inputs();
  /// The same without a forward pass, so before a backward pass alone only grad_out may have changed.
  void resend_inputs();
  void run();
  /// As a sample is taken, so from the graph if there is one. False, with nothing run, if there is none.
  bool replay();
  /// In milliseconds.
  double time();
  /// Brings the outputs to the host, and returns a fingerprint of them.
  std::uint64_t fetch_outputs();
  /// As Plan::own_reference.
  OwnReference own_reference();
  std::optional<std::string> find_untimed_work();
  /// As Plan::release_cache. No sample may follow.
  bool release_cache();
  /// Fills in what the backend says of itself, after its last call.
  void describe(Row& row);
  void release();

 private:
  /// Freeing waits for the GPU, where a kernel may hang. So the last member starts a mark as it goes, and the
  /// first one ends it.
  struct MarkOnEnd {
    KernelCalls& calls;
    ~MarkOnEnd() { calls.ending_.emplace(calls.watch_); }
  };

  std::optional<CallWatch::Call> ending_;
  Device& device_;
  CallWatch& watch_;
  Case item_;
  CaseTensors tensors_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Timer> timer_;
  Timer::Call call_;
  MarkOnEnd mark_on_end_{*this};
};

}  // namespace sdpa
