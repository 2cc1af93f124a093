#include "run/measure_case.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include "support/scratch_folder.hpp"

namespace sdpa {
namespace {

using Indices = std::vector<std::size_t>;

/// Loads as many of `waiting` as fit together, and leaves the others in it.
Indices load_group(const Case& item, std::span<const Entry> entries, const TrialSettings& settings,
                   Indices& waiting) {
  Indices group;
  std::int64_t held = 0;
  for (const std::size_t index : std::exchange(waiting, {})) {
    Contender& contender = *entries[index].contender;
    if (contender.needs_device_to_itself() && !group.empty()) {
      waiting.push_back(index);
      continue;
    }
    TrialSettings own = settings;
    own.save_path = entries[index].save_path;
    own.memory_limit -= held;
    contender.load(item, own);
    (contender.row().status == Status::out_of_memory && held > 0 ? waiting : group).push_back(index);
    held += contender.bytes();
  }
  return group;
}

void sample_group(const std::vector<Contender*>& group, const TimingPlan& plan,
                  const std::function<void(double)>& on_progress) {
  std::vector<std::int64_t> iterations(group.size());
  std::ranges::transform(group, iterations.begin(),
                         [&](Contender* one) { return plan.iterations_for(one->warm_up()); });
  const auto turns = static_cast<std::size_t>(plan.repetitions) * group.size();
  for (std::size_t turn = 0; turn < turns && std::ranges::any_of(group, &Contender::timed); ++turn) {
    on_progress(static_cast<double>(turn + 1) / static_cast<double>(turns + 2));
    // Each repetition starts one further on, so that no backend is always first.
    const std::size_t index = (turn + turn / group.size()) % group.size();
    group[index]->sample(iterations[index]);
  }
}

}  // namespace

std::vector<Row> measure_case(const Case& item, std::span<const Entry> entries, const TimingPlan& plan,
                              TrialSettings settings, const std::function<void(double)>& on_progress) {
  std::vector<Row> rows(entries.size());
  const auto references = entries.size() > 1 ? scratch_folder_if_possible() : nullptr;
  if (references) settings.reference_folder = references->path();
  Indices waiting(entries.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  const auto all = static_cast<double>(entries.size());
  for (bool first = true; !waiting.empty(); first = false) {
    const double done = all - static_cast<double>(waiting.size());
    const Indices group = load_group(item, entries, settings, waiting);
    std::vector<Contender*> timed;
    for (const std::size_t index : group) {
      if (entries[index].contender->timed()) timed.push_back(entries[index].contender);
    }
    sample_group(timed, plan, [&](double share) {
      on_progress((done + share * static_cast<double>(group.size())) / all);
    });
    for (const std::size_t index : group) {
      Row& row = rows[index] = entries[index].contender->finish();
      if (!first && row.timing && !entries[index].contender->needs_device_to_itself()) {
        row.warnings.emplace_back(
            "it did not fit in memory beside the other backends, so it was timed after them");
      }
      // A library may keep what it has freed; a new process does not.
      if (!waiting.empty() && row.status != Status::unsupported) entries[index].contender->restart();
    }
  }
  return rows;
}

}  // namespace sdpa
