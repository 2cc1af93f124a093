// A seeded, finite search by coverage. docs/internals/search.md has the method.
#pragma once

#include "core/dtype.hpp"
#include "sweep/probes/probes.hpp"

namespace sdpa {

struct SearchPlan {
  std::vector<DType> dtypes{DType::float32, DType::float16, DType::bfloat16, DType::float64,
                            DType::float8_e4m3};
  std::vector<Pass> passes{Pass::forward, Pass::forward_backward, Pass::backward};
  std::int64_t cases = 2500;  ///< That the kernel must take.
  std::uint64_t seed = 0;
  std::vector<std::string> options_left_off{};
};

enum class ProbeOutcome : std::uint8_t {
  taken,  ///< Whether it passed or failed.
  refused,
  skipped,  ///< It uses up a case of the plan, and covers nothing.
  stop
};

struct CoveredCount {
  std::int64_t covered = 0;
  std::int64_t refused = 0;
  std::int64_t total = 0;  ///< Of those that a case can have, the refused ones included.
};

/// The values of one axis that the kernel was offered in several cases, and never took.
struct RefusedValues {
  std::string axis;
  std::vector<std::string> values;
  bool is_whole;  ///< It took the axis at none but its first value.
};

struct Coverage {
  CoveredCount values, pairs, triples;
  std::vector<RefusedValues> refused;
};

/// The probes depend on the plan, and on which of them are refused.
Coverage search_by_coverage(const SearchPlan& plan,
                            const std::function<ProbeOutcome(const Probe&)>& try_probe);

}  // namespace sdpa
