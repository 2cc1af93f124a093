// A quantised case's q, k and v as they were drawn, and the way from them to what the backend is given.
#pragma once

#include <map>
#include <vector>

#include "core/addressing.hpp"

namespace sdpa {

/// By "q", "k" or "v".
using GivenScales = std::map<std::string_view, float>;

class SourceValues {
 public:
  /// Takes memory only for the tensors that are quantised.
  SourceValues(const Problem& problem, const Tensors& host);
  SourceValues(SourceValues&&) = default;
  SourceValues(const SourceValues&) = delete;

  /// Those of problem.unquantised(). All but the quantised ones are the host's own, the outputs too.
  const Tensors& tensors() const { return tensors_; }
  /// Writes the host's quantised tensors and their scales, after any rotation. Unless it is given, a scale is
  /// the largest finite magnitude over the type's largest value.
  void quantise(const Problem& problem, const Tensors& host, ThreadPool& pool,
                const GivenScales& given = {}) const;

 private:
  Tensors tensors_;
  std::vector<std::vector<double>> memory_;
};

/// What SourceValues takes.
double source_bytes(const Problem& problem);

}  // namespace sdpa
