#pragma once

#include <string>
#include <vector>

namespace sdpa {

/// A second base for a Plan that has something to say in its row.
class PlanWarnings {
 public:
  virtual ~PlanWarnings() = default;
  /// Asked once, after the last call.
  virtual std::vector<std::string> warnings() const = 0;
};

}  // namespace sdpa
