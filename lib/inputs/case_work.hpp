// The work of a case, counted on its own blocks and indices.
#pragma once

#include "core/case.hpp"

namespace sdpa {

/// As flop_count and bytes_moved.
struct CaseWork {
  double flops = 0;
  double bytes = 0;
};

CaseWork work_of(const Case& item, std::uint64_t seed);

}  // namespace sdpa
