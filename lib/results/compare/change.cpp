#include "results/compare/change.hpp"

#include <algorithm>

#include "support/statistics/statistics.hpp"

namespace sdpa {
namespace {

/// Means that changed by no more than this, over the medians, tell the same story.
constexpr double least_hidden_ratio = 1.05;

Verdict verdict_of(const Change& change, double limit) {
  if (change.low > limit) return Verdict::slower;
  if (change.high < -limit) return Verdict::faster;
  return change.high <= limit ? Verdict::same : Verdict::inconclusive;
}

Finding finding_of(const Change& change, double limit) {
  Finding finding{.verdict = verdict_of(change, limit),
                  .ratio = std::exp(change.centre()),
                  .times_ms = {{std::exp(change.base), std::exp(change.next)}}};
  if (std::isfinite(change.high)) finding.ci95 = {std::exp(change.low), std::exp(change.high)};
  if (finding.verdict == Verdict::same && change.low < -limit && change.centre() < 0)
    finding.note = "no slower, and perhaps faster";
  return finding;
}

}  // namespace

double average_of(const std::vector<double>& times, Average average) {
  return average == Average::median ? median_of(times) : mean_of(times);
}

void Change::include_no_change() {
  low = std::min(low, 0.0);
  high = std::max(high, 0.0);
}

void Change::bound_by_evidence(double least, double most) {
  const double margin = std::log(overwhelming_ratio);
  if (least > margin) low = std::max(low, least - margin);
  if (most < -margin) high = std::min(high, most + margin);
}

Finding judge_change(const Change& medians, const Change& means, double threshold,
                     double interruption_ratio) {
  const double limit = std::log1p(threshold);
  // A base whose mean is far above its median was itself interrupted, by an amount that varies as much.
  const double allowance = std::log(interruption_ratio) + std::max(0.0, means.base - medians.base);
  const bool hides_slow_calls = medians.low <= limit &&
                                means.centre() > medians.centre() + std::log(least_hidden_ratio) &&
                                (means.low > limit || means.centre() > limit + allowance);
  if (!hides_slow_calls) return finding_of(medians, limit);
  Change widened = means;
  widened.low -= allowance;
  Finding finding = finding_of(widened, limit);
  finding.note = "some calls are far slower than the rest, so these times are means";
  return finding;
}

}  // namespace sdpa
