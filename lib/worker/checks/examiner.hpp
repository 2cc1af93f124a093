// A row's verdict as the checks reach it, and the judging of one call that they all share.
#pragma once

#include "inputs/source_values.hpp"
#include "worker/kernel_calls.hpp"

namespace sdpa {

class Examiner {
 public:
  Examiner(KernelCalls& calls, const Implementation& backend, const TrialSettings& settings, Row& row);

  bool is_ok() const { return row_.status == Status::ok; }
  /// It has written where it should not, or left work running, so nothing more in this process can be
  /// trusted.
  bool is_tainted() const { return is_tainted_; }
  /// Such a kernel can be judged only on the V of reference/revealed_mask.hpp.
  bool draws_own_mask() const { return draws_own_mask_; }
  Row& row() { return row_; }

  void condemn(std::string reason);
  /// Each fault starts with `when`.
  void condemn(const Judgement& judgement, std::string_view when);
  void taint(std::string reason);
  /// Condemns a change to an input or a guard.
  void check_damage();

  struct Call {
    CheckDepth depth;
    std::string_view when;          ///< What its faults start with.
    std::string_view if_unchanged;  ///< One more reason, if it fails with the last judged call's output.
    bool reveals_mask = false;
  };
  /// Judges the call that has just returned, on the reference's sample.
  Judgement judge(const Call& call);
  /// Judges the first call, on every row, and gives the row its deviations. Returns the sketch of its
  /// results, if the sample leaves rows out.
  std::optional<reference::Sketch> judge_first_call(const SourceValues& source);
  /// Of the inputs that were judged last.
  OutputJudge& reference() { return *judge_; }
  void forget_reference() { judge_.reset(); }
  /// The fingerprint of the outputs that were judged last.
  std::uint64_t judged_outputs() const { return judged_outputs_; }

 private:
  /// `inputs` tells apart the references that a case's workers share.
  Judgement judge_with(OutputJudge& judge, const JudgeOptions& options, std::uint64_t inputs) const;
  std::optional<Deviation> deviation_from(const Tensors& source) const;

  KernelCalls& calls_;
  const TrialSettings& settings_;
  Row& row_;
  std::string kernel_;
  bool draws_own_mask_;
  std::unique_ptr<OutputJudge> judge_;
  std::uint64_t judged_outputs_ = 0;
  bool is_tainted_ = false;
};

}  // namespace sdpa
