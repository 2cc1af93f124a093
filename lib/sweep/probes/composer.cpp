#include "sweep/probes/composer.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "sweep/probes/cost.hpp"

namespace sdpa {
namespace {

/// Pairs can be covered by tiny cases, in which most of a kernel never runs. So most cases are shaped like
/// one of these, where tiles, splits and groups of heads meet.
struct Workload {
  double least_allowance;
  std::vector<SizeRange> ranges;
};

const SizeRange square{"kv_len", 1, 1, true};
const std::vector<Workload> workloads{
    {0, {{"kv_len", 5, 256}, {"seq_len", 1, 64}}},
    {0, {square, {"seq_len", 17, 129}}},
    {0, {{"seq_len", 1, 8}, {"kv_len", 65, 1024}}},
    {10, {square, {"seq_len", 65, 300}, {"head_dim", 32, 256}}},
    {10, {{"seq_len", 33, 256}, {"kv_len", 65, 1024}, {"head_dim", 16, 128}}},
    {10, {square, {"seq_len", 65, 257}, {"heads", 2, 4, true}, {"batch", 1, 2}, {"head_dim", 8, 64}}},
    {10,
     {{"seq_len", 1, 8},
      {"heads", 2, 16, true},
      {"batch", 2, 4},
      {"head_dim", 64, 128},
      {"kv_len", 257, 8193}}},
    {60, {square, {"seq_len", 129, 1024}, {"head_dim", 64, 256}}},
    {60, {{"seq_len", 129, 512}, {"kv_len", 129, 2049}, {"heads", 2, 4, true}, {"head_dim", 32, 256}}},
    {60, {{"seq_len", 1, 16}, {"head_dim", 64, 576}, {"kv_len", 2049, 40000}}},
    {60,
     {{"seq_len", 1, 2},
      {"heads", 2, 8, true},
      {"batch", 2, 3},
      {"head_dim", 32, 128},
      {"kv_len", 4096, 16385}}},
    {500, {square, {"seq_len", 4096, 4097}, {"head_dim", 16, 128}}},
    {500, {square, {"seq_len", 1025, 3000}, {"head_dim", 32, 128}}},
    {500, {{"batch", 65536}, {"kv_len", 2, 3}}},
    {500, {{"seq_len", 1, 4}, {"head_dim", 64, 128}, {"kv_len", 32769}}}};

/// Options that choose another kernel altogether, and that some kernels cannot do without.
bool is_common(const SearchAxis& axis) {
  return axis.name == "page_size" || axis.name == "ragged" || axis.name == "kv_dtype";
}

bool is_within(const AxisValue& value, const SizeRange& range) {
  if (range.is_relative != (value.relative_to != nullptr)) return false;
  const std::int64_t size = range.is_relative ? value.factor : std::get<std::int64_t>(value.value);
  return size >= range.least && size <= range.most;
}

SearchPoint moved(SearchPoint point, const Aim& aim) {
  for (const auto [axis, value] : aim) point.values[axis] = value;
  return point;
}

}  // namespace

std::vector<Aim> Composer::find_companions(Coordinate place) const {
  const SearchPoint alone = moved(space_.origin(), {place});
  if (space_.probe_at(alone)) return {};
  std::vector<Aim> found;
  std::vector<Coordinate> few;  // Of the axes that have few values, for a search by twos.
  for (int axis = 0; axis < space_.axis_count(); ++axis) {
    const SearchAxis& other = space_.axes()[axis];
    if (axis == place.axis || other.field == nullptr) continue;
    for (int value = 1; value < std::ssize(other.values); ++value) {
      if (other.values.size() <= 5) few.push_back({axis, value});
      if (space_.probe_at(moved(alone, {{axis, value}}))) found.push_back({{axis, value}});
    }
  }
  if (!found.empty()) return found;
  for (std::size_t first = 0; first < few.size(); ++first) {
    for (std::size_t second = 0; second < first; ++second) {
      if (Aim both{few[first], few[second]}; space_.probe_at(moved(alone, both)))
        found.push_back(std::move(both));
    }
  }
  return found;
}

const std::vector<Aim>& Composer::companions_of(Coordinate place) {
  const auto [entry, is_new] = companions_.try_emplace({place.axis, place.value});
  if (is_new) entry->second = find_companions(place);
  return entry->second;
}

std::optional<SearchPoint> Composer::reach(SearchPoint base, const Aim& aim, bool avoids_refused) {
  constexpr int tries = 8;
  base = moved(std::move(base), aim);
  if (space_.probe_at(base)) return base;
  for (int attempt = 0; attempt < tries; ++attempt) {
    SearchPoint point = base;
    for (const Coordinate place : aim) {
      const std::vector<Aim>& ways = companions_of(place);
      if (ways.empty()) continue;
      // The first are the smallest, so they have their turn before the others.
      const Aim& way = ways[random_.between(0, std::min(std::ssize(ways) - 1, std::int64_t{2} << attempt))];
      if (!avoids_refused ||
          std::ranges::none_of(way, [&](Coordinate one) { return ledger_.of(one) == Standing::refused; }))
        point = moved(std::move(point), way);
    }
    point = moved(std::move(point), aim);
    if (point.values != base.values && space_.probe_at(point)) return point;
  }
  return std::nullopt;
}

std::vector<std::vector<int>> Composer::candidates(int axis, bool usual, bool is_careful) const {
  const SearchAxis& drawn = space_.axes()[axis];
  std::vector<std::vector<int>> classes;
  std::vector<int> usual_values;
  for (std::vector<int> members : drawn.classes | std::views::drop(drawn.can_be_off() ? 1 : 0)) {
    std::erase_if(members, [&](int value) {
      const Standing standing = ledger_.of(Coordinate{axis, value});
      return standing == Standing::refused || (is_careful && standing == Standing::open);
    });
    std::ranges::copy_if(members, std::back_inserter(usual_values),
                         [&](int value) { return drawn.values[value].is_usual; });
    if (!members.empty()) classes.push_back(std::move(members));
  }
  return usual && !usual_values.empty() ? std::vector<std::vector<int>>{usual_values} : classes;
}

int Composer::draw_value(const std::vector<std::vector<int>>& classes) {
  return classes.empty() ? 0 : pick_among(pick_among(classes, random_), random_);
}

bool Composer::decide(Draft& draft, int axis, bool usual) {
  // Faults also live where nothing is new by this count, so some values are taken as they come.
  return decide(draft, axis, candidates(axis, usual, draft.is_careful), random_.chance(0.75));
}

bool Composer::decide(Draft& draft, int axis, const std::vector<std::vector<int>>& classes, bool is_greedy) {
  constexpr int draws = 6;
  const int before = draft.point.values[axis];
  std::vector<std::pair<double, int>> ranked;
  for (int draw = 0; draw < draws && !classes.empty(); ++draw) {
    const int value = draft.point.values[axis] = draw_value(classes);
    if (const double gain = ledger_.gain(draft.point, axis, draft.decided); gain >= 0)
      ranked.emplace_back(is_greedy ? -gain : 0, value);
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, int>::first);
  const bool may_idle = random_.chance(0.2);
  std::optional<int> chosen;
  for (const auto& [gain, value] : ranked) {
    draft.point.values[axis] = value;
    const std::optional<Probe> probe = space_.probe_at(draft.point);
    if (!probe || cost_of(*probe) > draft.allowance) continue;
    const Problem& problem = probe->item.problem;
    const bool is_good = may_idle || !(has_idle_option(problem) || problem.kv_len == 1);
    if (is_good || !chosen) chosen = value;
    if (is_good) break;
  }
  draft.point.values[axis] = chosen.value_or(before);
  if (chosen) draft.decided.push_back(axis);
  return chosen.has_value();
}

bool Composer::follow_workload(Draft& draft, const std::vector<SizeRange>& workload) {
  SearchPoint least = draft.point;
  std::vector<std::pair<int, std::vector<std::vector<int>>>> open;
  for (const SizeRange& range : workload) {
    const int axis = space_.axis_named(range.axis);
    if (std::ranges::count(draft.decided, axis) > 0) continue;
    auto classes = candidates(axis, false, draft.is_careful);
    for (std::vector<int>& members : classes)
      std::erase_if(members, [&](int value) { return !is_within(space_.at({axis, value}), range); });
    std::erase(classes, std::vector<int>());
    if (classes.empty()) continue;
    least.values[axis] = classes.front().front();
    // The usual values are a class of their own too, and so come more often.
    std::vector<int> usual;
    std::ranges::copy_if(classes | std::views::join, std::back_inserter(usual),
                         [&](int value) { return space_.at({axis, value}).is_usual; });
    if (!usual.empty()) classes.insert(classes.end(), classes.size() / 2 + 1, usual);
    open.emplace_back(axis, std::move(classes));
  }
  const std::optional<Probe> probe = space_.probe_at(least);
  if (!probe || cost_of(*probe) > draft.allowance) return false;
  draft.point = std::move(least);
  shuffle_seeded(open, random_);
  for (const auto& [axis, classes] : open) {
    if (!decide(draft, axis, classes, random_.chance(0.4))) draft.decided.push_back(axis);
  }
  return true;
}

void Composer::follow_a_workload(Draft& draft, double allowance) {
  // The dearest come first. They have few turns, so those that are equally dear take them in rotation.
  std::vector<std::size_t> order(workloads.size());
  std::iota(order.begin(), order.end(), 0);
  shuffle_seeded(order, random_);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    return std::pair(-workloads[index].least_allowance, workload_turns_[index]);
  });
  for (const std::size_t index : order) {
    const auto& [least_allowance, ranges] = workloads[index];
    const std::size_t decided = draft.decided.size();
    if (least_allowance > allowance || !follow_workload(draft, ranges)) continue;
    // It has hardly had its turn if the aim set one of its sizes, or the kernel refuses one.
    if (draft.decided.size() == decided + ranges.size() || random_.chance(0.2)) ++workload_turns_[index];
    return;
  }
}

SearchPoint Composer::fill(SearchPoint point, const SearchPoint& base, const Aim& aim, double allowance,
                           bool is_careful) {
  Draft draft{std::move(point), {}, allowance, is_careful};
  draft.point.lengths_seed = random_.next();
  std::vector<int> sizes;
  std::vector<int> options;
  std::vector<int> choices;
  for (int axis = 0; axis < space_.axis_count(); ++axis) {
    const AxisKind kind = space_.axes()[axis].kind;
    if (draft.point.values[axis] != base.values[axis] ||
        std::ranges::count(aim, axis, &Coordinate::axis) > 0) {
      draft.decided.push_back(axis);
    } else {
      (kind == AxisKind::choice ? choices : (kind == AxisKind::size ? sizes : options)).push_back(axis);
    }
  }
  // A backward pass costs more. Where it is chosen first it leaves less for the sizes, and else they for it.
  shuffle_seeded(choices, random_);
  const auto decide_choices = [&] {
    for (const int axis : std::exchange(choices, {})) decide(draft, axis, random_.chance(0.5));
  };
  if (random_.chance(allowance < workloads.back().least_allowance ? 0.75 : 0.5)) decide_choices();

  // Options cost too.
  draft.allowance = 0.75 * allowance;
  if (random_.chance(0.85)) follow_a_workload(draft, allowance);
  std::erase_if(sizes, [&](int axis) { return std::ranges::count(draft.decided, axis) > 0; });
  // Real kernels have their fast paths at the usual sizes, so those are served first.
  shuffle_seeded(sizes, random_);
  std::erase_if(sizes, [&](int axis) { return random_.chance(0.6) && decide(draft, axis, true); });
  for (const int axis : sizes) decide(draft, axis, false);

  // One option can hide another's fault, or turn a fast path off. So some cases have few, and others many.
  draft.allowance = allowance;
  decide_choices();
  const double density = random_.pick({0.04, 0.12, 0.25, 0.45});
  for (const int axis : options) {
    const SearchAxis& option = space_.axes()[axis];
    const double usual_chance =
        option.field == nullptr || is_common(option) ? std::max(density, 0.25) : density;
    const bool is_on = random_.chance(option.kind == AxisKind::dependent_option ? 0.6 : usual_chance);
    if (!is_on || !decide(draft, axis, random_.chance(0.2))) draft.decided.push_back(axis);
  }
  // One sequence alone hardly makes a batch ragged.
  const int batch = space_.axis_named("batch");
  if (draft.point.values[space_.axis_named("ragged")] != 0 && draft.point.values[batch] == 0 &&
      std::ranges::count(aim, batch, &Coordinate::axis) == 0 && random_.chance(0.85)) {
    std::erase(draft.decided, batch);
    draft.allowance = 2 * allowance;
    follow_workload(draft, {{"batch", 2, 5}});
  }
  return draft.point;
}

std::optional<SearchPoint> Composer::change_one(const SearchPoint& point, double allowance) {
  constexpr int tries = 40;
  const Probe before = space_.probe_at(point).value();
  for (int attempt = 0; attempt < tries; ++attempt) {
    const auto axis = static_cast<int>(random_.between(0, space_.axis_count() - 1));
    const SearchAxis& changed = space_.axes()[axis];
    // Most options are off, and what a kernel keeps has more to do with those that are on.
    const bool is_off = changed.can_be_off() && point.values[axis] == 0;
    if (is_off && random_.chance(0.6)) continue;
    SearchPoint next = point;
    if ((changed.name == "ragged" || changed.name == "documents") && !is_off && random_.chance(0.7)) {
      next.lengths_seed ^= 1;
    } else if (changed.kind == AxisKind::size && random_.chance(0.6)) {
      // As in the next step of decoding.
      next.values[axis] = std::min(next.values[axis] + 1, static_cast<int>(changed.values.size()) - 1);
    } else {
      next.values[axis] = changed.can_be_off() && !is_off && random_.chance(0.3)
                              ? 0
                              : draw_value(candidates(axis, false, false));
    }
    if (ledger_.of(Coordinate{axis, next.values[axis]}) == Standing::refused) continue;
    const std::optional<Probe> probe = space_.probe_at(next);
    if (probe && cost_of(*probe) <= allowance && probe->key() != before.key()) return next;
  }
  return std::nullopt;
}

SearchPoint Composer::typical() {
  SearchPoint point = space_.origin();
  for (int axis = 0; axis < space_.axis_count(); ++axis) {
    const SearchAxis& drawn = space_.axes()[axis];

    if (!drawn.can_be_off() || (drawn.field != nullptr && random_.chance(is_common(drawn) ? 0.25 : 0.04)))
      point.values[axis] = draw_value(candidates(axis, drawn.name != "dtype", false));
  }
  if (random_.chance(0.1)) {
    // Multi-head latent attention.
    point = moved(point, {space_.find("head_dim", "576"),
                          space_.find("value_dim", "512"),
                          space_.find("seq_len", "1"),
                          space_.find("kv_heads", "1"),
                          space_.find("heads", "16*kv_heads"),
                          space_.find("shared_kv", random_.pick({"true", "false"})),
                          space_.find("page_size", random_.pick({"none", "64"})),
                          {space_.axis_named("pass"), 0}});
  }
  return point;
}

}  // namespace sdpa
