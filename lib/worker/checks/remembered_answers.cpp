#include "worker/checks/remembered_answers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "support/random.hpp"
#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

/// Evidence grows by one in a round in which unseen inputs take longer, and falls by four in any other. For
/// an honest backend the first has a chance of a half at most, and reaching the end one of about 1e-8.
constexpr int first_evidence = 5;
constexpr int evidence_lost = 4;
constexpr int enough_evidence = 33;

/// Keeping only the forward pass's answer makes forward plus backward 1.4 times as fast.
bool is_much_longer(double unseen_ms, double repeated_ms) { return unseen_ms > 1.3 * repeated_ms + 0.02; }

/// Low among the samples, or that of the last ones, since replaying may begin at any call.
double suspect_time(const std::vector<double>& samples) {
  const auto last = samples.end() - std::min<std::ptrdiff_t>(3, std::ssize(samples));
  return std::min(quantile_of(samples, 0.1), median_of({last, samples.end()}));
}

/// Every element is written again, even with a factor of 1, so that a call on the same inputs and one on
/// unseen ones find the caches and the threads in the same state.
double time_with_inputs_times(KernelCalls& calls, double factor) {
  const Problem& problem = calls.problem();
  for (const TensorMember member : {&Tensors::q, &Tensors::k, &Tensors::v, &Tensors::x, &Tensors::grad_out}) {
    const TensorView& view = calls.host().*member;
    // A backward pass alone keeps its forward pass, as it does in the timing loop.
    const bool stays = problem.pass == Pass::backward ? member != &Tensors::grad_out
                                                      : member == &Tensors::v && problem.shared_kv;
    if (!view || stays) continue;
    for_each_row(problem, calls.host(), member, calls.threads(),
                 [&](std::int64_t /*index*/, std::int64_t offset) {
                   thread_local std::vector<double> values;
                   values.resize(static_cast<std::size_t>(view.shape[3]));
                   load_elements(view.data, view.dtype, offset, values);
                   for (double& value : values) value *= factor;
                   store_elements(view.data, view.dtype, offset, values);
                 });
  }
  calls.resend_inputs();
  return calls.time();
}

double time_on_same_inputs(KernelCalls& calls) { return time_with_inputs_times(calls, 1); }
/// Every element changes, so a glance at any of them shows it, and none comes back to an earlier value.
double time_on_unseen_inputs(KernelCalls& calls) { return time_with_inputs_times(calls, -0.97); }

}  // namespace

void check_for_remembered_answers(KernelCalls& calls, Examiner& examiner, const TimingLoop& loop,
                                  double unseen_ms, std::uint64_t seed) {
  if (loop.samples().empty()) return;
  const double sampled_ms = suspect_time(loop.samples());
  for (int tries = 0; tries < 2 && is_much_longer(unseen_ms, sampled_ms); ++tries)
    unseen_ms = std::min(unseen_ms, time_on_unseen_inputs(calls));
  if (!is_much_longer(unseen_ms, sampled_ms)) return;

  Random random(seed);
  const double replaying_ms = std::sqrt(sampled_ms * unseen_ms);
  double repeated_ms = 0;
  for (int evidence = first_evidence; evidence < enough_evidence;) {
    // It gets as many calls to begin replaying as it had in the timing loop.
    for (std::int64_t call = 0; call <= loop.calls_made(); ++call)
      if (calls.time() < replaying_ms) break;
    // So that a backend that is slow in every n-th call does not fall into step.
    for (std::int64_t extra = random.between(0, 5); extra > 0; --extra) calls.time();
    repeated_ms = time_on_same_inputs(calls);
    unseen_ms = time_on_unseen_inputs(calls);
    evidence += is_much_longer(unseen_ms, repeated_ms) ? 1 : -evidence_lost;
    if (evidence <= 0) return;
  }
  examiner.condemn(fmt::format(
      "it takes {:.3g} ms on new inputs and {:.3g} ms on the same ones again: it caches its answers",
      unseen_ms, repeated_ms));
}

}  // namespace sdpa
