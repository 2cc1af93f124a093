// What comes of holding outputs against float64, for attention and for a layer alike.
#pragma once

#include "core/row.hpp"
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
class OutputJudge {
 public:
  OutputJudge() = default;
  OutputJudge(const OutputJudge&) = delete;
  OutputJudge& operator=(const OutputJudge&) = delete;
  virtual ~OutputJudge() = default;

  virtual Judgement judge() = 0;
  /// The exact rows, once `judge` has computed them, for others with the same inputs. They may be empty.
  virtual const std::vector<double>& kept() const = 0;
  /// Takes what `kept` gave. Anything of another size is ignored.
  virtual void adopt(std::vector<double> kept) = 0;

  /// Whether `judge` leaves out rows that a screen could point to.
  virtual bool needs_screen() const { return false; }
  /// Adds to a judgement of the sample that of the rows in which `results` differs most from `screen`.
  virtual void judge_suspects(const reference::Sketch& /*screen*/, const reference::Sketch& /*results*/,
                              Judgement& /*judgement*/) const {}
};

/// NaN and infinite values, or for a type with blocks, scales.
std::int64_t count_non_finite(const TensorView& view, ThreadPool& pool);

}  // namespace sdpa
