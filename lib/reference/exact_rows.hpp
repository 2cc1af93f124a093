// The exact answers for a sample of rows. They depend on the inputs alone, so they are kept for the next
// output that is held against them.
#pragma once

#include <functional>

#include "reference/definition.hpp"
#include "reference/row_sample.hpp"

namespace sdpa::reference {

/// One row of the output or of a gradient.
struct Answer {
  TensorMember member;
  RowPosition position;
  std::span<const double> values;
  double variance;
  bool is_one_of_several;  ///< Correct kernels differ on this row.
  bool ill_conditioned;    ///< As in QueryResult.
};

class ExactRows {
 public:
  /// The calls of one `part` come from one thread, in an order that does not depend on the threads.
  using Visitor = std::function<void(std::size_t part, const Answer& answer)>;
  static constexpr std::size_t parts = 1024;

  ExactRows(const Definition& definition, RowSample sample, ThreadPool& pool);

  const RowSample& sample() const { return sample_; }
  /// Computes the rows, unless they are kept. Keys come after all queries.
  void visit(const Visitor& visitor);
  /// After a visit, if the definition reads the mask: for each query of the sample.
  const std::vector<std::vector<Draw>>& draws() const { return draws_; }

  /// Empty before the first visit, and for rows that are too many to keep or that depend on the output.
  const std::vector<double>& kept() const { return kept_; }
  /// Takes what `kept` gave for the same sample and inputs. Anything of another size is ignored.
  void adopt(std::vector<double> kept);

 private:
  using Block = std::span<const RowPosition>;

  void visit_blocks(const std::vector<Block>& blocks, bool of_keys, const Visitor& visitor);
  void compute_query_block(Block rows, std::span<double> records);
  void compute_key_block(Block rows, std::span<double> records) const;
  std::size_t record_size(bool of_keys) const;
  std::size_t total_size() const;

  const Definition& definition_;
  RowSample sample_;
  ThreadPool& pool_;
  std::vector<Softmax> softmaxes_;
  std::vector<RowPosition> heads_with_nan_;  ///< In a query's row of weights.
  std::vector<std::vector<Draw>> draws_;
  std::vector<double> kept_;
  bool is_filled_ = false;
};

}  // namespace sdpa::reference
