// A second computation of the whole case, by another kernel. It shows which rows are worth judging in
// float64.
#pragma once

#include <filesystem>

#include "reference/sketch.hpp"
#include "worker/kernel_calls.hpp"

namespace sdpa {

/// A case's workers share one screen. The backend that is the screen's own kernel cannot use it, and gets the
/// results of a backend that has passed it instead.
class Screens {
 public:
  /// `kernel` is the name of the one under test.
  Screens(KernelCalls& calls, const TrialSettings& settings, std::string kernel);

  /// Absent if no other kernel can compute this case here.
  std::optional<reference::Sketch> find() const;
  /// Takes results that have passed.
  void offer(const reference::Sketch& results) const;

 private:
  std::optional<reference::Sketch> compute() const;
  std::optional<reference::Sketch> read(const std::filesystem::path& file) const;

  KernelCalls& calls_;
  std::int64_t memory_limit_;
  std::string kernel_;
  std::filesystem::path computed_, passed_;  ///< Empty if nothing is shared.
};

}  // namespace sdpa
