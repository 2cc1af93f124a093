// The flags with which try and apply choose a program's cache.
#pragma once

#include "app/command.hpp"
#include "results/cache_costs.hpp"

namespace sdpa::app {

class CacheArguments {
 public:
  /// With `takes_lists` the help says so.
  void add_to(Arguments& arguments, bool takes_lists);
  /// Every combination, once. Empty without --kv-dtype.
  std::vector<CacheForm> forms() const;

 private:
  std::vector<DType> of_keys_;
  std::vector<std::optional<DType>> of_values_;  ///< Nothing stands for K's.
  std::vector<bool> rotations_;
};

}  // namespace sdpa::app
