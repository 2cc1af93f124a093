// Holds a backend's outputs against the float64 reference.
#pragma once

#include "reference/bias_gradients.hpp"
#include "reference/exact_rows.hpp"
#include "reference/judgement.hpp"

namespace sdpa {

class Judge final : public OutputJudge {
 public:
  Judge(const Problem& problem, const Tensors& host, const JudgeOptions& options, ThreadPool& pool);

  Judgement judge() override;
  const std::vector<double>& kept() const override { return rows_.kept(); }
  void adopt(std::vector<double> kept) override { rows_.adopt(std::move(kept)); }
  bool needs_screen() const override;
  void judge_suspects(const reference::Sketch& screen, const reference::Sketch& results,
                      Judgement& judgement) const override;
  reference::ExactRows& rows() { return rows_; }

 private:
  reference::RowSample choose_sample() const;
  Judgement judge_rows(reference::ExactRows& rows, bool are_suspects) const;
  void judge_biases(Judgement& judgement);

  const Tensors& host_;
  JudgeOptions options_;
  ThreadPool& pool_;
  reference::Definition definition_;
  std::vector<bool> spoilt_heads_;  ///< For each batch entry and KV head: K or V is not finite. Or empty.
  bool has_odd_inputs_;
  reference::ExactRows rows_;
  std::optional<reference::BiasGradients> biases_;
};

inline Judgement judge(const Problem& problem, const Tensors& host, DeviceKind device, CheckDepth depth,
                       std::uint64_t seed, ThreadPool& pool) {
  return Judge(problem, host, {device, depth, seed}, pool).judge();
}

/// Call it on the inputs of a spot check. A key's gradients sum over all queries, which in a long case is
/// too much for the reference, so in one KV head this sets grad_out to zero for all but a few.
void thin_for_spot_check(const Problem& problem, const Tensors& host, std::uint64_t seed);

}  // namespace sdpa
