#include "run/check/prober.hpp"

#include <algorithm>

#include "run/check/reproducer.hpp"
#include "sweep/probes/value_patterns.hpp"

namespace sdpa {

Row Prober::run(const Probe& probe) {
  // Asking is cheaper than writing special inputs.
  if (probe.has_special_inputs()) {
    if (Row answer = contender_.assess(probe.item).row; answer.status == Status::unsupported) return answer;
  }
  contender_.load(materialize(probe, settings_.seed, scratch_.path() / "inputs.safetensors"), settings_);
  Row row =
      probe.is_repeated || contender_.row().status != Status::ok ? contender_.finish() : contender_.row();
  if (row.status == Status::error && std::ranges::any_of(probe.patterns, &ValuePattern::may_be_refused))
    row.status = Status::unsupported;
  if (row.status == Status::ok) history_.push_back(probe);
  return row;
}

Row Prober::run_afresh(const std::vector<Probe>& calls) {
  contender_.restart();
  history_.clear();
  Row row;
  for (Probe call : calls) {
    call.is_repeated = true;
    row = run(call);
  }
  return row;
}

}  // namespace sdpa
