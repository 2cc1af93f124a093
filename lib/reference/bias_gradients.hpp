// The gradients of an additive mask and of the sinks, in float64, and the verdict on them.
#pragma once

#include "reference/definition.hpp"
#include "reference/tally.hpp"

namespace sdpa::reference {

/// Each entry sums over all the queries that share it, so every query is computed.
/// The answers are kept for the next output.
class BiasGradients {
 public:
  BiasGradients(const Definition& definition, const Tensors& host, ThreadPool& pool);

  /// Of `dmask` or `dsinks`. With `may_be_spoilt`, a value that is not finite is no fault.
  Tally tally(TensorMember member, bool may_be_spoilt) const;

 private:
  struct Sum {
    std::vector<double> values;
    double variance = 0;  ///< Of the terms.
    double terms = 0;
    double squared_terms = 0;

    void add(const Sum& other);
  };
  struct Shares {
    Sum mask, sink;
  };

  Shares shares_of(const RowPosition& query, const Softmax& softmax) const;
  std::size_t mask_row_of(const RowPosition& query) const;

  const Definition& definition_;
  const Tensors& host_;
  std::vector<Sum> mask_rows_, sinks_;
};

}  // namespace sdpa::reference
