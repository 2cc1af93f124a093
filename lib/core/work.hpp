// How much work a problem is, by definition and whoever runs it.
#pragma once

#include "core/problem.hpp"

namespace sdpa {

/// Query-key pairs, over all heads, that causality and the window leave. A mask tensor does not reduce the
/// count.
double visible_pairs(const Problem& problem);
/// Of the timed pass.
double flop_count(const Problem& problem);
/// The least memory traffic of the timed pass: each tensor once, less the keys that no query sees.
double bytes_moved(const Problem& problem);
/// The size of all inputs and outputs.
double tensor_bytes(const Problem& problem);

}  // namespace sdpa
