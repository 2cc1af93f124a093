// Unusual values for tensors that a case fills with usual ones.
#pragma once

#include "core/addressing.hpp"
#include "core/case.hpp"

namespace sdpa {

/// One element of a tensor. In a mask, the row is the query and the column is the key.
struct Element : RowPosition {
  std::int64_t column = 0;
  std::int64_t rows = 0;     ///< Of its sequence.
  std::int64_t columns = 0;  ///< Of its row.
  double value = 0;
};

/// The generated inputs, before any is quantised.
struct PatternInputs {
  const Problem& problem;
  const Tensors& host;

  /// Replaces each element that is in use. A finite value is kept within the tensor's range.
  void change(TensorMember member, const std::function<double(const Element&)>& value) const;
  void multiply(TensorMember member, double factor) const;
};

struct ValuePattern {
  std::string name;
  std::function<bool(const Case&)> suits;
  std::function<void(const PatternInputs&)> write;
  std::function<void(Problem&)> reshape;  ///< Changes the shape or the type of the mask.
  /// The docs of plugins do not promise such inputs, so a kernel that raises on them has refused them.
  bool may_be_refused = false;
};

/// Alternatives for one tensor, of which a probe has one at most.
struct PatternFamily {
  std::string name;
  bool needs_an_option;  ///< Such as a mask. It has fewer chances than the others, and so takes more of them.
  std::vector<ValuePattern> patterns;
};

/// In the order in which they are applied.
const std::vector<PatternFamily>& pattern_families();

}  // namespace sdpa
