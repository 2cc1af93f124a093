// A case, with what makes its inputs unusual.
#pragma once

#include <functional>

#include "core/case.hpp"
#include "core/tensors.hpp"

namespace sdpa {

struct ValuePattern;

/// Changes the generated inputs on the host.
using Edit = std::function<void(const Tensors& host)>;

struct Probe {
  Case item;  ///< An edge case's name is the kind of fault.
  Edit edit;  ///< An edge case's own.
  std::vector<const ValuePattern*> patterns;
  bool is_repeated = true;  ///< Whether the call is made again, on the same inputs and on new ones.

  /// No case field says what these do, so it takes a tensors file.
  bool has_special_inputs() const { return edit || !patterns.empty(); }
  /// Its own edit, and then its patterns.
  Edit all_edits() const;
  /// Gives the mask its shape, after the case's sizes have been set or changed.
  void fit_mask();
  /// Whether it is attention at all, and each pattern has what it needs.
  bool is_valid() const;
  /// What is special about its inputs, in words. Empty if nothing is.
  std::string describe_inputs() const;
  /// Tells it from any probe with another call.
  std::string key() const { return case_id(item) + '\n' + describe_inputs(); }
};

/// Small cases whose faults need values that fit together exactly, which a search would hardly meet.
std::vector<Probe> edge_cases(DType dtype, Pass pass);

}  // namespace sdpa
