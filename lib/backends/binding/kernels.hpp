// Our backends and C plugins, run on a caller's tensors.
#pragma once

#include "backends/binding/call.hpp"
#include "support/thread_pool.hpp"

namespace sdpa::binding {

using Reasons = std::vector<std::string>;

class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Each returns its reasons to refuse the call, since throwing takes longer than a small kernel. Rare
  /// refusals are thrown as Unsupported.
  virtual Reasons ask(const PackedCall& packed) = 0;
  /// The backward pass, if the call has gradients.
  virtual Reasons run(const PackedCall& packed) = 0;
};

/// Throws an InputError for an unknown name.
std::unique_ptr<Kernel> own_kernel(std::string_view name);
/// It is loaded at its first call, which tells the device.
std::unique_ptr<Kernel> plugin_kernel(std::string library);

/// Kernels run on this team from now on.
void share_threads(ThreadPool::Team team);
/// The calling thread's.
ThreadPool& threads_for(const PackedCall& packed);

}  // namespace sdpa::binding
