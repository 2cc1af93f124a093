// Builds one point of the search: first what it aims at, and then as much else that is new as it can afford.
#pragma once

#include <map>

#include "support/random.hpp"
#include "sweep/probes/ledger.hpp"

namespace sdpa {

/// The values that a case is made for.
using Aim = std::vector<Coordinate>;

template <typename Value>
const Value& pick_among(const std::vector<Value>& values, Random& random) {
  return values[random.between(0, std::ssize(values) - 1)];
}

/// The standard one differs between compilers.
template <typename Value>
void shuffle_seeded(std::vector<Value>& values, Random& random) {
  for (std::int64_t last = std::ssize(values) - 1; last > 0; --last)
    std::swap(values[last], values[random.between(0, last)]);
}

/// A range of one size. If it is relative to another size, the range is that of the factor.
struct SizeRange {
  std::string_view axis;
  std::int64_t least = 1;
  std::int64_t most = INT64_MAX;
  bool is_relative = false;
};

class Composer {
 public:
  Composer(const Space& space, const Ledger& ledger, std::uint64_t seed)
      : space_(space), ledger_(ledger), random_(seed) {}

  /// The base with the aim's values, and whatever else they need, such as a causal mask for a prefix.
  std::optional<SearchPoint> reach(SearchPoint base, const Aim& aim, bool avoids_refused = true);
  /// Varies the axes that are still as in `base`, within a cost. With `is_careful`, only values that the
  /// kernel has taken are used.
  SearchPoint fill(SearchPoint point, const SearchPoint& base, const Aim& aim, double allowance,
                   bool is_careful);
  /// The point with one thing changed, if one is found.
  std::optional<SearchPoint> change_one(const SearchPoint& point, double allowance);
  /// A case as models have them, for a kernel of which nothing is known yet. It may not be valid.
  SearchPoint typical();

 private:
  struct Draft {
    SearchPoint point;
    std::vector<int> decided;  ///< Axes.
    double allowance;
    bool is_careful;
  };

  /// Ways to make a value valid, each with as few other values as can be.
  const std::vector<Aim>& companions_of(Coordinate place);
  std::vector<Aim> find_companions(Coordinate place) const;
  /// By class, the values that are on and that the kernel may take; with `usual`, only those, if there are
  /// any.
  std::vector<std::vector<int>> candidates(int axis, bool usual, bool is_careful) const;
  /// Any class is as likely as another. The first value if there is no candidate.
  int draw_value(const std::vector<std::vector<int>>& classes);
  /// False if no value that was drawn would do.
  bool decide(Draft& draft, int axis, const std::vector<std::vector<int>>& classes, bool is_greedy);
  bool decide(Draft& draft, int axis, bool usual);
  /// Decides the open sizes that the workload has ranges for, unless even the least are too dear.
  bool follow_workload(Draft& draft, const std::vector<SizeRange>& workload);
  void follow_a_workload(Draft& draft, double allowance);

  const Space& space_;
  const Ledger& ledger_;
  Random random_;
  std::map<std::size_t, int> workload_turns_;
  std::map<std::pair<int, int>, std::vector<Aim>> companions_;
};

}  // namespace sdpa
