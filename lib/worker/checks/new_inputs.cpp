#include "worker/checks/new_inputs.hpp"

#include "inputs/generate.hpp"
#include "support/stopwatch.hpp"

namespace sdpa {
namespace {

constexpr std::string_view stale_output =
    "its output is that of the old inputs, so it is cached or left over";

double wall_time_of_a_call(KernelCalls& calls) {
  const Stopwatch running;
  calls.run();
  return running.milliseconds();
}

}  // namespace

double check_on_new_grad_out(KernelCalls& calls, Examiner& examiner, std::uint64_t seed) {
  negate_input(calls.problem(), calls.host(), &Tensors::grad_out, calls.threads());
  thin_for_spot_check(calls.problem(), calls.host(), seed);
  calls.resend_inputs();
  const double call_ms = wall_time_of_a_call(calls);
  examiner.judge({CheckDepth::spot, "on a new grad_out at the same address: ", stale_output});
  return call_ms;
}

double check_on_new_inputs(KernelCalls& calls, Examiner& examiner, std::uint64_t seed, MemoryWatch& memory) {
  const Problem& problem = calls.problem();
  rearrange_inputs(problem, calls.host(), calls.threads());
  if (examiner.draws_own_mask()) {
    // Afterwards, since a V that lies in K moves with it.
    reference::write_revealing_values(problem, calls.host());
    negate_input(problem, calls.host(), &Tensors::v, calls.threads());
  }
  if (problem.has_backward()) thin_for_spot_check(problem, calls.host(), seed);
  calls.send_inputs();
  examiner.forget_reference();
  double call_ms = 0;
  const auto call = [&] { call_ms = wall_time_of_a_call(calls); };
  calls.device().id().kind == DeviceKind::cpu ? memory.watch(call) : call();
  const Judgement judgement = examiner.judge(
      {CheckDepth::spot, "on new inputs at the same addresses: ", stale_output, examiner.draws_own_mask()});

  // The first call's sample of a long case has no keys, so their figures come from this one.
  auto& gradients = examiner.row().gradient_deviation;
  if (!gradients || !judgement.gradient_deviation) return call_ms;
  for (const auto member : {&GradientDeviation::dk, &GradientDeviation::dv, &GradientDeviation::dx}) {
    std::optional<Deviation>& first = *gradients.*member;
    if (!first || first->rows_checked > 0) continue;
    const std::int64_t screened = first->rows_screened;
    first = *judgement.gradient_deviation.*member;
    first->rows_screened = screened;
  }
  return call_ms;
}

void check_graph_replay(KernelCalls& calls, Examiner& examiner, CheckDepth depth) {
  examiner.check_damage();  // Sending new inputs would hide it.
  if (examiner.is_tainted()) return;
  // New, or what the direct calls left in the output would pass for the graph's work.
  if (calls.problem().pass == Pass::backward) {
    // The graph reads what one forward pass saved, so that pass and its inputs must stay.
    negate_input(calls.problem(), calls.host(), &Tensors::grad_out, calls.threads());
  } else {
    rearrange_inputs(calls.problem(), calls.host(), calls.threads());
  }
  calls.resend_inputs();
  if (calls.replay()) examiner.judge({depth, "when replayed from a CUDA graph, on new inputs: "});
}

}  // namespace sdpa
