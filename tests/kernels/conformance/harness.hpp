#pragma once

#include "core/addressing.hpp"
#include "core/implementation.hpp"
#include "inputs/case_tensors.hpp"
#include "reference/judge.hpp"
#include "support/random.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa::test {

/// The one that SDPA_TEST_DEVICE names: cpu, the default, or cuda. Skips the test if there is no such GPU.
Device& device();

/// Calls `body` for each of our backends that accepts the problem, on each instruction set of the host.
/// A refusal must be one that the manual lists. `best_only` leaves out the other instruction sets.
/// SDPA_TEST_BACKEND names the only one.
void for_each_backend(const Problem& problem, const std::function<void(const Implementation&)>& body,
                      bool best_only = false);

/// All are but the backward passes that add to dQ atomically.
bool is_deterministic(const Implementation& backend, const Problem& problem);

/// Requires one of our CUDA backends to be right, and on a real GPU as repeatable as it claims.
void check_on_cuda(const std::string& name, const Case& item);

/// A probe's tensors, on which backends can be run one after another.
class Trial {
 public:
  explicit Trial(const Probe& probe, std::uint64_t seed = 1);

  /// Runs on outputs full of NaN, and requires that nothing else is written to. Returns the outputs'
  /// fingerprint.
  std::uint64_t run(const Implementation& backend);
  /// Requires the reference's approval of the last run.
  Judgement require_right();
  double at(TensorMember member, std::int64_t head, std::int64_t row, std::int64_t column = 0) const;
  double lse_at(std::int64_t head, std::int64_t row) const;

  const Problem& problem() const { return problem_; }
  CaseTensors& tensors() { return tensors_; }

 private:
  Problem problem_;
  CaseTensors tensors_;
};

}  // namespace sdpa::test
