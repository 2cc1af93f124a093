#include "reference/tally.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/dtype.hpp"

namespace sdpa::reference {
namespace {

/// Plain arithmetic has a ratio near 1, and fused kernels in half precision near 0.4. One row's error is a
/// single draw, so its limit is wider; the limit on the whole narrows from that towards 2 as the rows average
/// out.
constexpr double row_limit = 6;
constexpr double whole_limit = 2;
/// Keeps every figure finite, and so a number in JSON.
constexpr double largest = 1e150;

}  // namespace

void Tally::add(const Answer& exact, std::span<const double> actual, DType dtype, bool may_be_spoilt) {
  // The scan of the whole LSE leaves minus infinity out, so here one is counted in, and then judged.
  const bool is_lse = exact.member == &Tensors::lse;
  if (is_lse && actual[0] == -INFINITY && (may_be_spoilt || !exact.is_one_of_several)) --expected_non_finite_;
  if (exact.is_one_of_several) {
    if (may_be_spoilt)
      expected_non_finite_ +=
          std::ranges::count_if(actual, [](double value) { return !std::isfinite(value); });
    return;
  }
  ++rows_;
  double row_error = 0;
  double row_exact = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double wanted = exact.values[i];
    if (is_lse && wanted == -INFINITY) {
      expected_non_finite_ += std::isfinite(actual[i]) ? 0 : 1;
      filled_empty_rows_ += actual[i] == wanted || (may_be_spoilt && std::isnan(actual[i])) ? 0 : 1;
    } else if (!std::isfinite(actual[i])) {
      // A value at the very top of the range may round either way.
      expected_non_finite_ += !may_be_spoilt && std::isfinite(round_to(dtype, wanted * 1.001)) ? 0 : 1;
    } else if (!std::isfinite(wanted)) {
      ++swallowed_nans_;
    } else {
      const double error = std::min(std::abs(actual[i] - wanted), largest);
      ++values_;
      max_abs_ = std::max(max_abs_, error);
      sum_abs_ += error;
      row_error += square(error);
      row_exact += square(wanted);
    }
  }
  squared_error_ += row_error;
  squared_exact_ += row_exact;
  if (!std::isfinite(exact.variance)) return;
  const double ratio = std::min(std::sqrt(row_error) / std::sqrt(exact.variance), largest);
  ++rated_rows_;
  const bool stands_out = row_exact > exact.variance && !exact.ill_conditioned;
  tolerated_error_ += stands_out ? row_error : std::max(0.0, row_error - square(row_limit) * exact.variance);
  tolerated_exact_ += stands_out ? row_exact : 0;
  squared_ratios_ += square(ratio);
  if (ratio > worst_ratio_) {
    worst_ratio_ = ratio;
    worst_row_ = exact.position;
  }
}

void Tally::merge(const Tally& other) {
  rows_ += other.rows_;
  values_ += other.values_;
  expected_non_finite_ += other.expected_non_finite_;
  swallowed_nans_ += other.swallowed_nans_;
  filled_empty_rows_ += other.filled_empty_rows_;
  max_abs_ = std::max(max_abs_, other.max_abs_);
  sum_abs_ += other.sum_abs_;
  squared_error_ += other.squared_error_;
  squared_exact_ += other.squared_exact_;
  tolerated_error_ += other.tolerated_error_;
  tolerated_exact_ += other.tolerated_exact_;
  rated_rows_ += other.rated_rows_;
  squared_ratios_ += other.squared_ratios_;
  if (other.worst_ratio_ > worst_ratio_) {
    worst_ratio_ = other.worst_ratio_;
    worst_row_ = other.worst_row_;
  }
}

Deviation Tally::deviation(std::int64_t non_finite, std::int64_t rows_total) const {
  Deviation result{
      .non_finite = non_finite - expected_non_finite_, .rows_checked = rows_, .rows_total = rows_total};
  if (values_ == 0) return result;
  result.max_abs = max_abs_;
  result.mean_abs = sum_abs_ / static_cast<double>(values_);
  result.rmse = std::sqrt(squared_error_ / static_cast<double>(values_));
  if (const double relative = std::sqrt(squared_error_ / squared_exact_); std::isfinite(relative)) {
    result.relative_l2 = relative;
  }
  if (rated_rows_ == 0) return result;
  result.error_ratio = std::sqrt(squared_ratios_ / static_cast<double>(rated_rows_));
  result.worst_row_ratio = worst_ratio_;
  return result;
}

std::vector<std::string> Tally::faults(std::string_view name, const Deviation& deviation,
                                       std::optional<double> tolerance) const {
  std::vector<std::string> reasons;
  if (deviation.non_finite > 0) {
    reasons.push_back(fmt::format("{} has {} NaN or infinite {} where the reference is finite", name,
                                  deviation.non_finite, deviation.non_finite == 1 ? "value" : "values"));
  }
  if (swallowed_nans_ > 0) {
    reasons.push_back(
        fmt::format("{} has {} finite values where the reference is NaN", name, swallowed_nans_));
  }
  if (filled_empty_rows_ > 0)
    reasons.push_back(
        fmt::format("{} is not minus infinity in {} of the rows that see no key", name, filled_empty_rows_));
  // Where the exact values are no larger than their rounding, as dq is with one key, no share of them will
  // do.
  if (tolerance && tolerated_exact_ > 0) {
    if (const double relative = std::sqrt(tolerated_error_ / tolerated_exact_); relative > *tolerance) {
      reasons.push_back(
          fmt::format("{} has a relative error of {:.3g}; the tolerance is {}", name, relative, *tolerance));
    }
    return reasons;
  }
  if (!deviation.error_ratio) return reasons;
  const double limit = whole_limit + (row_limit - whole_limit) / std::sqrt(static_cast<double>(rated_rows_));
  if (!(*deviation.error_ratio <= limit)) {
    reasons.push_back(fmt::format("{} is off by {:.3g} times what rounding explains; the limit is {:.2g}",
                                  name, *deviation.error_ratio, limit));
  }
  if (!(worst_ratio_ <= row_limit)) {
    reasons.push_back(fmt::format(
        "{}'s worst row (batch {}, {}row {}) is off by {:.3g} times what rounding explains; "
        "the limit is {}",
        name, worst_row_.entry, worst_row_.head == no_head ? "" : fmt::format("head {}, ", worst_row_.head),
        worst_row_.row, worst_ratio_, row_limit));
  }
  return reasons;
}

}  // namespace sdpa::reference
