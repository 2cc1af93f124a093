// The CPU kernels' entry points. Each call dispatches to the best instruction set that is allowed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/common/params.hpp"

namespace sdpa::kernels::cpu {

/// The caller's threads. `run` calls body(task, thread) for every task, handing tasks out in order, and
/// waits.
struct Workers {
  using Body = std::function<void(std::int64_t task, int thread)>;
  int count = 1;
  std::function<void(std::int64_t tasks, const Body& body)> run;
};

/// Workspaces are in bytes, 64-byte aligned and uninitialised; a size past 64 bits is given as INT64_MAX.
/// Nothing but `row_statistics` and `out` is carried from one call to another.
struct Kernel {
  std::int64_t (*forward_workspace)(const Shape& shape, int threads);
  void (*forward)(const ForwardParams& params, void* workspace, const Workers& workers);
  std::int64_t (*backward_workspace)(const Shape& shape, int threads);
  void (*backward)(const BackwardParams& params, void* workspace, const Workers& workers);
};

Kernel flash();
Kernel efficient();
Kernel math();

/// A kernel's forward pass under kv_rotation: it turns q before the kernel, and turns the output back after
/// it.
std::int64_t rotated_workspace(const Kernel& kernel, const Shape& shape, int threads);
void rotated_forward(const Kernel& kernel, const ForwardParams& params, void* workspace,
                     const Workers& workers);

/// The gradients of all that is added to a score, and of each query's sink. Either may be null. Entries past
/// a ragged sequence's lengths are not written.
struct BiasGradients {
  double* scores = nullptr;  ///< (batch, heads, seq_len, kv_len)
  double* sinks = nullptr;   ///< (batch, heads, seq_len)
};

/// math's backward pass, which also writes those.
void math_backward(const BackwardParams& params, const BiasGradients& biases, void* workspace,
                   const Workers& workers);

/// Those that are both compiled in and on this processor, best first.
std::vector<std::string> instruction_sets();
std::string current_instruction_set();
/// Holds every kernel of this process to one of instruction_sets(). Workspace sizes may change with it.
void use_instruction_set(const std::string& name);

}  // namespace sdpa::kernels::cpu
