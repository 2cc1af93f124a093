// Whether a sweep's rows are a success, for `run` and `merge`.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/row.hpp"

namespace sdpa {

struct Demands {
  bool every_row_is_ok = false;
  bool every_backend_loads = false;
  /// Not of a shard, which may hold only cases that the plugin refuses.
  bool every_plugin_runs = true;
};

/// Each reason why they are none.
std::vector<std::string> shortcomings_of(std::span<const Row> rows, const Demands& demands);

}  // namespace sdpa
