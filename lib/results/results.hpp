// A whole run, as stored in results.json.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/row.hpp"

namespace sdpa {

struct Environment {
  std::string sdpa_bench;  ///< The version.
  std::string device;      ///< The model of the processor or GPU.
  bool emulated = false;
  int threads = 0;
  /// Written beside the fields above: cpu, instruction_set, compiler, commit, os, date, driver and so on.
  std::map<std::string, std::string> details;

  bool operator==(const Environment&) const = default;
};

struct Results {
  bool complete = false;
  Environment environment;
  /// The settings in force, as the text of a JSON object in the form of a sweep file: `title`, `backends`,
  /// `device`, `threads`, `seed` and `timing` {warmup, warmup_ms, iterations, budget_ms, repetitions, cache,
  /// cuda_graph}. Also `sweep_hash`, `sweep_rows` and `shard` {index, count}, for resuming and merging.
  std::string config = "{}";
  std::vector<Row> rows;
  std::vector<Environment> shards;  ///< After a merge, where each part ran.

  bool operator==(const Results&) const = default;
};

struct NamedResults {
  std::string label;
  Results results;
};

inline const Environment& environment_of(const Row& row, const Results& results) {
  return row.shard && *row.shard < std::ssize(results.shards) ? results.shards[*row.shard]
                                                              : results.environment;
}

}  // namespace sdpa
