// One tensor's errors, added up row by row, and the verdict on them.
#pragma once

#include "core/row.hpp"
#include "reference/exact_rows.hpp"

namespace sdpa::reference {

class Tally {
 public:
  /// As the head of a layer's token.
  static constexpr std::int64_t no_head = -1;

  /// With `may_be_spoilt`, a value that is not finite is no fault.
  void add(const Answer& exact, std::span<const double> actual, DType dtype, bool may_be_spoilt);
  void merge(const Tally& other);

  /// `non_finite` counts all such values in the whole tensor.
  Deviation deviation(std::int64_t non_finite, std::int64_t rows_total) const;
  bool swallows_nan() const { return swallowed_nans_ + filled_empty_rows_ > 0; }
  /// Why the tensor is wrong, if it is. A tolerance for relative_l2 takes the place of the limits on error.
  std::vector<std::string> faults(std::string_view name, const Deviation& deviation,
                                  std::optional<double> tolerance) const;

 private:
  std::int64_t rows_ = 0;
  std::int64_t values_ = 0;
  std::int64_t expected_non_finite_ = 0;
  std::int64_t swallowed_nans_ = 0;
  std::int64_t filled_empty_rows_ = 0;  ///< Whose LSE is not minus infinity.
  double max_abs_ = 0;
  double sum_abs_ = 0;
  double squared_error_ = 0;
  double squared_exact_ = 0;
  /// What a tolerance is held to. A row that is no larger than its own rounding counts only by its error
  /// beyond the usual limit.
  double tolerated_error_ = 0;
  double tolerated_exact_ = 0;
  std::int64_t rated_rows_ = 0;
  double squared_ratios_ = 0;
  double worst_ratio_ = 0;
  RowPosition worst_row_;
};

}  // namespace sdpa::reference
