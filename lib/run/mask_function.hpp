// The function of --mask-mod, which a Python process of its own evaluates for each case.
#pragma once

#include <sys/types.h>

#include <span>

#include "core/case.hpp"
#include "run/backend_names.hpp"
#include "support/scratch_folder.hpp"

namespace sdpa {

/// Every method throws an InputError that names the function.
class MaskFunction {
 public:
  /// Loads it, and finds which of its four arguments it depends on.
  MaskFunction(PluginArgument function, const std::string& python, double timeout_seconds);
  ~MaskFunction();
  MaskFunction(const MaskFunction&) = delete;
  MaskFunction& operator=(const MaskFunction&) = delete;

  /// Gives each case its mask, which lasts as long as this object. The limits are checked for all cases
  /// first.
  void apply(std::span<Case> cases);
  /// Removes the masks that were given so far.
  void forget_masks();

  /// The case fields that make a mask or pick keys, so that they cannot go with a function.
  static const std::vector<std::string>& rival_fields();

 private:
  Extents shape_for(const Case& item) const;
  void evaluate(Case& item);
  void receive(std::span<std::uint8_t> bytes);
  /// An empty line, or else the error.
  void receive_outcome(std::string_view where);
  [[noreturn]] void fail(std::string_view why) const;

  PluginArgument function_;
  double timeout_seconds_;
  ScratchFolder folder_;
  Descriptor channel_;
  pid_t process_ = -1;
  std::array<std::uint8_t, 4> varies_{};  ///< With the batch entry, the head, the query and the key.
};

/// The same case without the function's mask.
Case without_mask_function(Case item);

}  // namespace sdpa
