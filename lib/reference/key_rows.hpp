// Rows of dK and dV.
#pragma once

#include "reference/definition.hpp"

namespace sdpa::reference {

struct KeyResult {
  ExactRow dk, dv;
};

/// The keys must share a batch entry and a KV head. `softmaxes` has every query that reads it, head by head.
std::vector<KeyResult> compute_keys(const Definition& definition, std::span<const RowPosition> keys,
                                    std::span<const Softmax> softmaxes);

}  // namespace sdpa::reference
