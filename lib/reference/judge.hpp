// Holds a backend's outputs against the float64 reference.
#pragma once

#include "core/row.hpp"
#include "reference/bias_gradients.hpp"
#include "reference/exact_rows.hpp"
#include "reference/sketch.hpp"

namespace sdpa {

enum class CheckDepth : std::uint8_t {
  finite_only,  ///< For outputs that have been judged before, or that have no reference.
  spot,         ///< A small sample: enough to see a stale answer. See thin_for_spot_check.
  sample,       ///< Every row of a small case. Of a large one a sample, and what a screen picks.
  all
};

struct Judgement {
  std::optional<Deviation> deviation;
  std::optional<GradientDeviation> gradient_deviation;
  std::optional<Deviation> lse_deviation;
  std::vector<std::string> faults;  ///< Empty if it is right.
  std::vector<std::string> warnings;
  bool misplaces_non_finite = false;  ///< As in Row.
};

struct JudgeOptions {
  /// Where the outputs were computed, which decides the arithmetic that is allowed for.
  DeviceKind device = DeviceKind::cpu;
  CheckDepth depth = CheckDepth::sample;
  std::uint64_t seed = 0;
  std::optional<double> tolerance;  ///< A limit on relative_l2, in place of those on error.
  bool reads_mask = false;          ///< V is that of revealed_mask.hpp.
};

/// For one set of inputs, and any number of outputs at the same addresses. The whole of each output is
/// scanned for values that are not finite, at any depth.
class Judge {
 public:
  Judge(const Problem& problem, const Tensors& host, const JudgeOptions& options, ThreadPool& pool);
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  Judgement judge();
  /// Whether `judge` leaves rows out.
  bool is_partial() const;
  /// Adds to a judgement of the sample that of the rows in which `results` differs most from `screen`.
  void judge_suspects(const reference::Sketch& screen, const reference::Sketch& results,
                      Judgement& judgement) const;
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
