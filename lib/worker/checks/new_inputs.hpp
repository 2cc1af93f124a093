// Calls on other values at the same addresses. The last answer stays in the output, for a backend that would
// leave it there.
#pragma once

#include "worker/checks/examiner.hpp"
#include "worker/memory_watch.hpp"

namespace sdpa {

/// For a backward pass alone, whose forward pass is not run again: only grad_out is new. Returns the call's
/// wall time in milliseconds.
double check_on_new_grad_out(KernelCalls& calls, Examiner& examiner, std::uint64_t seed);

/// Returns the call's wall time in milliseconds.
double check_on_new_inputs(KernelCalls& calls, Examiner& examiner, std::uint64_t seed, MemoryWatch& memory);

/// Judges a replay of the CUDA graph. No direct call may lie between the capture and this: a library that
/// returns its own tensors would then have others.
void check_graph_replay(KernelCalls& calls, Examiner& examiner, CheckDepth depth);

}  // namespace sdpa
