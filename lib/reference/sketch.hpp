// A few numbers for each row of a call's results: enough to tell which rows of two calls differ.
#pragma once

#include <span>
#include <vector>

#include "core/addressing.hpp"

namespace sdpa::reference {

/// Numbers the rows of the output, the LSE or a gradient by batch entry, head and position.
class RowNumbers {
 public:
  RowNumbers(const Problem& problem, TensorMember member);

  std::int64_t count() const { return starts_.back(); }
  RowPosition position_of(std::int64_t number) const;

 private:
  std::int64_t heads_;
  std::vector<std::int64_t> starts_{0};  ///< Of each batch entry.
};

/// A row's elements, with fixed signs, added up into at most 16 numbers. The distance between two rows is
/// about that between their sketches, and a change in one element is kept whole.
class Sketch {
 public:
  struct Part {
    TensorMember member;
    RowNumbers rows;
    std::int64_t width;
    std::int64_t start;  ///< Among the values.
  };

  /// All zero, to be filled through `values`.
  explicit Sketch(const Problem& problem);
  /// Of the results in `host`, whatever their dtype.
  Sketch(const Problem& problem, const Tensors& host, ThreadPool& pool);

  const std::vector<Part>& parts() const { return parts_; }
  std::span<const float> row(const Part& part, std::int64_t number) const {
    return {values_.data() + part.start + number * part.width, static_cast<std::size_t>(part.width)};
  }
  std::span<float> values() { return values_; }
  std::span<const float> values() const { return values_; }

 private:
  std::vector<Part> parts_;
  std::vector<float> values_;
};

}  // namespace sdpa::reference
