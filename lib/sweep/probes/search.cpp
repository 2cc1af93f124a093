#include "sweep/probes/search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "sweep/probes/composer.hpp"
#include "sweep/probes/cost.hpp"

namespace sdpa {
namespace {

/// One case in `period` may cost this much. Most faults need no large case, and each gets less from one.
struct Tier {
  std::int64_t period;
  double allowance;
};
constexpr std::array tiers{Tier{1, 4}, Tier{3, 20}, Tier{10, 120}, Tier{89, 900}};

constexpr int most_typical_cases = 1500;
constexpr double chance_of_next_call = 0.2;
constexpr double chance_of_repeats = 0.25;

/// A value alone, or values that stand for a tuple.
struct Target {
  Aim aim;
  Tuple tuple;
};

class Search {
 public:
  Search(const SearchPlan& plan, const std::function<ProbeOutcome(const Probe&)>& try_probe)
      : plan_(plan), try_probe_(try_probe), random_(plan.seed), composer_(space_, ledger_, random_.next()) {}

  Coverage run() {
    for (int draw = 0; draw < most_typical_cases && taken_.empty() && !is_over(); ++draw) {
      const SearchPoint point = composer_.typical();
      if (const auto probe = space_.probe_at(point);
          probe && cost_of(*probe) < tiers[draw < 200 ? 1 : 2].allowance)
        offer(point);
    }
    if (taken_.empty()) return {};
    list_targets();
    bool has_asked_again = false;
    for (std::int64_t turn = 1; !is_over(); ++turn) {
      // By now there are more kinds of case to try a refused value in.
      if (done_ > plan_.cases / 4 && !std::exchange(has_asked_again, true)) list_values(Standing::refused);
      std::size_t tier = tiers.size() - 1;
      while (turn % tiers[tier].period != 0) --tier;
      take_turn(tier);
    }
    return summarise();
  }

 private:
  bool is_over() const { return is_stopped_ || done_ >= plan_.cases || refusals_ > 20 * plan_.cases + 5000; }

  ProbeOutcome offer(const SearchPoint& point) {
    if (is_over()) return ProbeOutcome::stop;
    Probe probe = space_.probe_at(point).value();
    probe.is_repeated = random_.chance(chance_of_repeats) || probe.item.problem.dropout > 0;
    const ProbeOutcome outcome = try_probe_(probe);
    is_stopped_ = outcome == ProbeOutcome::stop;
    ++(outcome == ProbeOutcome::refused ? refusals_ : done_);
    if (outcome != ProbeOutcome::taken) return outcome;
    ledger_.cover(point);
    if (taken_.empty() || cost_of(probe) <= std::max(tiers[1].allowance, least_cost_))
      taken_.push_back(point);
    least_cost_ = std::min(least_cost_, cost_of(probe));
    return outcome;
  }

  void list_values(Standing standing) {
    std::vector<Target> targets;
    for (const std::vector<Coordinate>& members : space_.classes()) {
      for (const Coordinate place : members)
        if (ledger_.of(place) == standing) targets.push_back({{place}});
    }
    shuffle_seeded(targets, random_);
    // The axes take turns, so that even a short search meets each.
    std::vector<int> turns(space_.axes().size());
    std::multimap<int, Target, std::greater<>> by_turn;
    for (const Target& target : targets) by_turn.emplace(turns[target.aim[0].axis]++, target);
    for (const auto& [turn, target] : by_turn) waiting_.push_front(target);
  }

  void list_targets() {
    list_values(Standing::open);
    for (const int size : {2, 3}) {
      std::vector<Tuple> tuples = ledger_.all_tuples(size);
      shuffle_seeded(tuples, random_);
      for (const Tuple& tuple : tuples) waiting_.push_back({{}, tuple});
    }
  }

  Standing& standing_of(const Target& target) {
    return target.tuple.size == 0 ? ledger_.of(target.aim[0]) : ledger_.of(target.tuple);
  }

  bool is_wanted(const Target& target) {
    const Standing standing = standing_of(target);
    if (target.tuple.size == 0) return standing != Standing::covered;
    // Each value has had its own turn by now, and one that came to nothing alone would only be refused again.
    return standing == Standing::open && std::ranges::all_of(target.aim, [&](Coordinate place) {
             return ledger_.of(place) == Standing::covered;
           });
  }

  /// A value for each of the tuple's classes or bands, and one that was taken if there is any. Empty if the
  /// kernel has refused all of one.
  Aim aim_for(const Tuple& tuple, bool avoids_refused) {
    Aim aim;
    for (int position = 0; position < tuple.size; ++position) {
      std::vector<Coordinate> members = ledger_.members(tuple, position);
      const auto is_covered = [&](Coordinate place) { return ledger_.of(place) == Standing::covered; };
      const bool has_covered = std::ranges::any_of(members, is_covered);
      std::erase_if(members, [&](Coordinate place) {
        return avoids_refused && (has_covered ? !is_covered(place) : ledger_.of(place) == Standing::refused);
      });
      if (members.empty()) return {};
      aim.push_back(pick_among(members, random_));
    }
    return aim;
  }

  /// On each axis, the first value that the kernel has taken or, with `hopes`, has not refused.
  SearchPoint plainest(bool hopes) const {
    SearchPoint point = space_.origin();
    for (int axis = 0; axis < space_.axis_count(); ++axis) {
      int& value = point.values[axis];
      const auto will_do = [&](Standing standing) {
        return standing == Standing::covered || (hopes && standing == Standing::open);
      };
      while (!will_do(ledger_.of(Coordinate{axis, value}))) ++value;
    }
    return point;
  }

  /// The lowest that leaves room to vary the case. Nothing if no case was found for the target.
  std::optional<std::size_t> tier_of(Target& target) {
    std::optional<SearchPoint> point;
    for (int attempt = 0; attempt < 3 && !point; ++attempt) {
      if (target.tuple.size > 0) target.aim = aim_for(target.tuple, true);
      if (target.aim.empty()) return std::nullopt;
      point = composer_.reach(attempt < 2 ? plainest(true) : pick_among(taken_, random_), target.aim);
    }
    if (!point) return std::nullopt;
    const double cost = cost_of(space_.probe_at(*point).value());
    if (cost > 2 * tiers.back().allowance) return std::nullopt;
    std::size_t tier = 0;
    while (tier + 1 < tiers.size() && 2 * cost > allowance_of(tier)) ++tier;
    return tier;
  }

  /// A kernel may take no small case at all.
  double allowance_of(std::size_t tier) const { return std::max(tiers[tier].allowance, 2.5 * least_cost_); }

  /// The next of this tier or, failing that, of a lower one. The others that it meets wait for their tiers.
  Target next_target(std::size_t tier) {
    constexpr int farthest_look = 50;
    for (int looked = 0;;) {
      std::deque<Target>& own = sorted_[tier];
      while (!own.empty() && !is_wanted(own.front())) own.pop_front();
      if (!own.empty()) {
        Target target = std::move(own.front());
        own.pop_front();
        return target;
      }
      if (waiting_.empty() || (tier > 0 && looked > farthest_look))
        return tier > 0 ? next_target(tier - 1) : Target{};
      Target target = std::move(waiting_.front());
      waiting_.pop_front();
      if (!is_wanted(target)) continue;
      ++looked;
      if (const auto needed = tier_of(target)) sorted_[*needed].push_back(std::move(target));
    }
  }

  /// Each attempt risks less than the one before, so that a refusal of all of them is the aim's own.
  std::optional<SearchPoint> compose(const Aim& aim, int attempt, double allowance) {
    const SearchPoint base = attempt < 2 ? plainest(attempt == 0) : pick_among(taken_, random_);
    std::optional<SearchPoint> point = composer_.reach(base, aim);
    if (!point) return std::nullopt;
    if (attempt < 2) point = composer_.fill(*point, base, aim, allowance, attempt == 1);
    const double most = std::max(4 * allowance, tiers[1].allowance);
    return cost_of(space_.probe_at(*point).value()) <= most ? point : std::nullopt;
  }

  /// The point that the kernel took, if it took one.
  std::optional<SearchPoint> pursue(const Target& target, std::size_t tier) {
    const int attempts = tier < 2 ? 5 : 3;
    int refused = 0;
    for (int attempt = 0; attempt < attempts; ++attempt) {
      std::optional<SearchPoint> point = compose(target.aim, attempt, allowance_of(tier));
      if (!point) continue;
      const ProbeOutcome outcome = offer(*point);
      if (outcome != ProbeOutcome::refused) return outcome == ProbeOutcome::taken ? point : std::nullopt;
      ++refused;
    }
    if (refused > 1 && !target.aim.empty()) standing_of(target) = Standing::refused;
    if (refused == 0) ++refusals_;  // So that the search ends even if nothing can be built.
    return std::nullopt;
  }

  void take_turn(std::size_t tier) {
    // A cheap target leaves a high tier's allowance to several tiles of queries, keys and heads at once.
    const bool has_new_value = !sorted_[tier].empty() && sorted_[tier].front().tuple.size == 0;
    const bool aims_low = random_.chance(has_new_value ? 0.3 : 0.65);
    // The highest has too few turns for a target to stand in a workload's way.
    const bool is_free = aims_low && tier + 1 == tiers.size();
    std::optional<SearchPoint> point;
    for (const std::int64_t before = done_; done_ == before && !is_over();)
      point = pursue(is_free ? Target{} : next_target(aims_low ? 0 : tier), tier);
    // A kernel that keeps a plan or a buffer shows it on a call that is nearly the last one.
    while (point && tier < 2 && random_.chance(chance_of_next_call)) {
      point = composer_.change_one(*point, 1.5 * allowance_of(tier));
      if (point && offer(*point) != ProbeOutcome::taken) break;
    }
  }

  /// Whatever the kernel.
  bool is_possible(const Aim& aim) { return composer_.reach(space_.origin(), aim, false).has_value(); }

  /// Nearly all that rules a triple out rules out two of its bands, and there are far fewer of those to try.
  bool is_possible(const Tuple& tuple) {
    const Aim aim = aim_for(tuple, false);
    const auto is_size = [&](Coordinate place) { return space_.axes()[place.axis].kind == AxisKind::size; };
    if (tuple.size == 2 || std::ranges::all_of(aim, is_size)) return is_possible(aim);
    return std::ranges::all_of(std::array{0, 1, 2}, [&](int one) {
      const int other = (one + 1) % 3;
      const auto [entry, is_new] = possible_bands_.try_emplace(std::minmax(tuple.ids[one], tuple.ids[other]));
      if (is_new)
        entry->second = is_possible(Aim{ledger_.members(tuple, one)[0], ledger_.members(tuple, other)[0]});
      return entry->second;
    });
  }

  CoveredCount count_tuples(int size) {
    CoveredCount count;
    for (const Tuple& tuple : ledger_.all_tuples(size)) {
      const Standing standing = ledger_.of(tuple);
      if (standing == Standing::open && !is_possible(tuple)) continue;
      ++count.total;
      count.covered += standing == Standing::covered ? 1 : 0;
      count.refused += standing == Standing::refused || aim_for(tuple, true).empty() ? 1 : 0;
    }
    return count;
  }

  Coverage summarise() {
    Coverage coverage{.pairs = count_tuples(2), .triples = count_tuples(3)};
    for (int axis = 0; axis < space_.axis_count(); ++axis) {
      const SearchAxis& counted = space_.axes()[axis];
      RefusedValues refused{counted.name, {}, true};
      for (int value = 0; value < std::ssize(counted.values); ++value) {
        const Standing standing = ledger_.of(Coordinate{axis, value});
        if (standing == Standing::open && !is_possible(Aim{{axis, value}})) continue;
        ++coverage.values.total;
        coverage.values.covered += standing == Standing::covered ? 1 : 0;
        if (standing == Standing::covered && value > 0) refused.is_whole = false;
        if (standing == Standing::refused) refused.values.push_back(counted.values[value].text);
      }
      coverage.values.refused += std::ssize(refused.values);
      refused.is_whole &= counted.can_be_off();
      if (!refused.values.empty()) coverage.refused.push_back(std::move(refused));
    }
    return coverage;
  }

  const SearchPlan& plan_;
  const std::function<ProbeOutcome(const Probe&)>& try_probe_;
  Space space_{plan_.dtypes, plan_.passes, plan_.options_left_off};
  Ledger ledger_{space_};
  Random random_;
  Composer composer_;
  std::deque<Target> waiting_;
  std::array<std::deque<Target>, tiers.size()> sorted_;
  std::vector<SearchPoint> taken_;  ///< The small ones.
  std::map<std::pair<int, int>, bool> possible_bands_;
  double least_cost_ = INFINITY;
  std::int64_t done_ = 0;
  std::int64_t refusals_ = 0;
  bool is_stopped_ = false;
};

}  // namespace

Coverage search_by_coverage(const SearchPlan& plan,
                            const std::function<ProbeOutcome(const Probe&)>& try_probe) {
  return plan.cases == 0 ? Coverage() : Search(plan, try_probe).run();
}

}  // namespace sdpa
