// A backend that keeps answers by the content of their inputs passes every check of its output. What gives it
// away is that unseen inputs take it longer, every time.
#pragma once

#include "worker/checks/examiner.hpp"
#include "worker/timing_loop.hpp"

namespace sdpa {

/// `unseen_ms` is the wall time of a call on new inputs. Unless that is well above the samples, this makes no
/// call. It leaves the inputs changed.
void check_for_remembered_answers(KernelCalls& calls, Examiner& examiner, const TimingLoop& loop,
                                  double unseen_ms, std::uint64_t seed);

}  // namespace sdpa
