#include "reference/suspects.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/dtype.hpp"
#include "core/visibility.hpp"

namespace sdpa::reference {
namespace {

/// A row that fails the verdict has at least this many times the usual error.
constexpr float least_excess = 3;
constexpr std::size_t most_candidates = 256;
constexpr std::size_t neighbours = 32;
/// In reference_cost's units, for the rows that stand out only for their own small size.
constexpr double small_rows_budget = 2e7;
constexpr std::size_t most_prominent = 16;

/// A key's gradients need all the queries that see it, so a key must stand out further, and the more so the
/// more it costs. One that is off by `gross_error` is judged at any cost.
constexpr double least_key_excess = 6;
constexpr double cheap_key_cost = 2e8;
constexpr double gross_error = 1.0 / 32;
constexpr std::size_t most_key_heads = 2;

struct Candidate {
  float excess;  ///< Its difference from the screen, over what is usual for a row of its size.
  std::int64_t number;
};

float middle_of(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// One tensor beside its screen.
struct Differences {
  std::vector<float> distances, sizes;
  std::int64_t screened = 0;

  Differences(const Sketch& screen, const Sketch& results, const Sketch::Part& part) {
    for (std::int64_t number = 0; number < part.rows.count(); ++number) {
      const std::span<const float> expected = screen.row(part, number), actual = results.row(part, number);
      double distance = 0;
      double size = 0;
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const double difference = static_cast<double>(actual[i]) - expected[i];
        distance += difference * difference;
        size += static_cast<double>(expected[i]) * expected[i];
      }
      // The LSE of a row without keys.
      const bool is_empty = part.member == &Tensors::lse && expected[0] == -INFINITY;
      if (is_empty) distance = actual[0] == -INFINITY ? 0 : INFINITY;
      screened += is_empty || std::isfinite(size) ? 1 : 0;
      sizes.push_back(std::isfinite(size) ? static_cast<float>(std::sqrt(size)) : 0);
      const bool can_tell = (is_empty || std::isfinite(size)) && !std::isnan(distance);
      distances.push_back(can_tell ? static_cast<float>(std::sqrt(distance)) : 0);
    }
  }

  float usual_error() const {
    std::vector<float> errors;
    for (std::size_t i = 0; i < sizes.size(); ++i)
      if (sizes[i] > 0) errors.push_back(distances[i] / sizes[i]);
    return errors.empty() ? 0 : middle_of(std::move(errors));
  }

  /// A row whose terms cancel has the rounding error of its neighbours, so it is given their size.
  void raise_small_sizes() {
    for (std::size_t first = 0; first < sizes.size(); first += neighbours) {
      const std::span<float> group =
          std::span(sizes).subspan(first, std::min(neighbours, sizes.size() - first));
      const float usual = middle_of({group.begin(), group.end()});
      for (float& size : group) size = std::max(size, usual);
    }
  }

  /// The worst first.
  std::vector<Candidate> candidates(float usual_error) const {
    std::vector<Candidate> found;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (distances[i] > least_excess * usual_error * sizes[i])
        found.push_back({distances[i] / (usual_error * sizes[i]), static_cast<std::int64_t>(i)});
    }
    const std::size_t kept = std::min(most_candidates, found.size());
    std::ranges::partial_sort(found, found.begin() + static_cast<std::ptrdiff_t>(kept), std::greater{},
                              &Candidate::excess);
    found.resize(kept);
    return found;
  }
};

class Chooser {
 public:
  Chooser(const Problem& problem, const RowSample& judged)
      : problem_(problem), visibility_(problem), judged_(judged) {}

  void add_cheap_rows(const Sketch::Part& part, const Differences& differences, float usual_error) {
    const bool of_keys = is_key_shaped(part.member);
    double budget = small_rows_budget;
    for (const Candidate& candidate : differences.candidates(usual_error)) {
      const RowPosition row = part.rows.position_of(candidate.number);
      const double cost = cost_of(row, of_keys, budget);
      if (cost <= budget && add(row, of_keys)) budget -= cost;
    }
  }

  void add_prominent_rows(const Sketch::Part& part, const Differences& differences, float usual_error) {
    const bool of_keys = is_key_shaped(part.member);
    std::size_t taken = 0;
    for (const Candidate& candidate : differences.candidates(usual_error)) {
      const RowPosition row = part.rows.position_of(candidate.number);
      if (of_keys && !is_worth_judging(row, candidate.excess, candidate.excess * usual_error)) continue;
      if (add(row, of_keys) && ++taken == most_prominent) break;
    }
  }

  RowSample finish() {
    sort_distinct(rows_.keys);
    const std::int64_t group = problem_.heads / problem_.kv_heads;
    for (auto first = rows_.keys.begin(); first != rows_.keys.end();) {
      const auto [entry, kv_head, first_key] = *first;
      const auto end = std::ranges::lower_bound(rows_.keys, RowPosition{entry, kv_head + 1, 0});
      for (std::int64_t query = 0; query < problem_.seq_len_of(entry); ++query) {
        const KeyRange seen = visibility_.keys_of(entry, query);
        const auto key = std::lower_bound(first, end, RowPosition{entry, kv_head, seen.first});
        if (key == end || key->row > seen.last) continue;
        for (std::int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head)
          rows_.queries.push_back({entry, head, query});
      }
      first = end;
    }
    sort_distinct(rows_.queries);
    return std::move(rows_);
  }

 private:
  bool add(const RowPosition& row, bool of_keys) {
    if (std::ranges::binary_search(of_keys ? judged_.keys : judged_.queries, row)) return false;
    (of_keys ? rows_.keys : rows_.queries).push_back(row);
    return true;
  }

  /// It stops counting once it is past `limit`.
  double cost_of(const RowPosition& row, bool of_keys, double limit) const {
    const auto cost = [&](const KeyRange& keys) {
      return reference_cost(
          problem_, static_cast<double>(std::clamp<std::int64_t>(keys.size(), 1, problem_.most_selected())));
    };
    if (!of_keys) return cost(visibility_.keys_of(row.entry, row.row));
    const std::int64_t group = problem_.heads / problem_.kv_heads;
    double total = 0;
    for (std::int64_t query = problem_.seq_len_of(row.entry) - 1; query >= 0 && total <= limit; --query) {
      const KeyRange keys = visibility_.keys_of(row.entry, query);
      if (keys.holds(row.row)) total += static_cast<double>(group) * cost(keys);
    }
    return total;
  }

  bool is_worth_judging(const RowPosition& key, double excess, double error) {
    const std::pair head{key.entry, key.head};
    if (excess < least_key_excess || (!key_heads_.contains(head) && key_heads_.size() == most_key_heads))
      return false;
    const double affordable = cheap_key_cost * excess / least_key_excess;
    if (error < gross_error && cost_of(key, true, affordable) > affordable) return false;
    key_heads_.insert(head);
    return true;
  }

  const Problem& problem_;
  Visibility visibility_;
  const RowSample& judged_;
  RowSample rows_;
  std::set<std::pair<std::int64_t, std::int64_t>> key_heads_;
};

}  // namespace

Suspects find_suspects(const Problem& problem, const Sketch& screen, const Sketch& results,
                       const RowSample& judged, const Expectation& expectation) {
  const auto rounding_of = [](DType dtype) { return std::ldexp(0.4F, -traits_of(dtype).precision); };
  const float sketch_rounding = 4 * rounding_of(DType::float32);
  Suspects suspects;
  // A tolerance is for a whole tensor, so it says little of any one row in the sample.
  const RowSample none;
  Chooser chooser(problem, expectation.is_approximate ? none : judged);
  for (const Sketch::Part& part : screen.parts()) {
    Differences differences(screen, results, part);
    suspects.rows_screened.push_back(differences.screened);
    float usual_error = differences.usual_error();
    // The sample of a long case has no keys, so nothing else would see a fault in most of them.
    if (is_key_shaped(part.member) && judged.keys.empty())
      usual_error = std::min(usual_error,
                             std::max(static_cast<float>(expectation.gradient_error), 16 * sketch_rounding));
    const float rounding = part.member == &Tensors::lse ? 0 : rounding_of(problem.source_dtype());
    usual_error = std::max({usual_error, rounding, sketch_rounding});
    if (!expectation.is_approximate) chooser.add_cheap_rows(part, differences, usual_error);
    differences.raise_small_sizes();
    chooser.add_prominent_rows(part, differences, usual_error);
  }
  suspects.rows = chooser.finish();
  return suspects;
}

}  // namespace sdpa::reference
