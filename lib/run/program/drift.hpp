// How far the outputs of a program's outermost modules lie apart in two runs.
#pragma once

#include "sweep/models/journals.hpp"

namespace sdpa {

struct Drift {
  std::size_t calls = 0;           ///< Of outermost modules, in the first run.
  std::size_t calls_compared = 0;  ///< Those before the inputs first differed.
  bool has_same_shapes = true;     ///< In all calls, so that both runs did the same work.
  /// Over the logits, if there are any. The last is otherwise over all outputs.
  std::optional<double> kl, top1_agreement, relative_l2;
};

Drift drift_between(const Journals& first, const Journals& second);

}  // namespace sdpa
