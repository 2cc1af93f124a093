#include "sweep/probes/batches.hpp"

#include <algorithm>

#include "sweep/probes/catalogue.hpp"
#include "sweep/probes/cost.hpp"

namespace sdpa {
namespace {

/// Past the blocks that fill a large GPU, where kernels stop splitting the keys.
constexpr std::int64_t most_neighbours = 512;
constexpr double crowd_allowance = 300;

Probe with_neighbours(Probe probe, std::int64_t count) {
  Problem& problem = probe.item.problem;
  problem.batch += count;
  if (auto& ragged = problem.ragged) {
    // A longer one, and then shorter ones, on both sides of the given sequences.
    for (std::int64_t added = 0; added < count; ++added) {
      for (const auto& [lengths, longest] :
           {std::pair{&ragged->seq_lens, problem.seq_len}, {&ragged->kv_lens, problem.kv_len}}) {
        lengths->insert(added % 2 == 0 ? lengths->end() : lengths->begin(),
                        added == 0 ? 2 * longest : longest / (added % 7 + 1) + 1);
      }
    }
    problem.seq_len = std::ranges::max(ragged->seq_lens);
    problem.kv_len = std::ranges::max(ragged->kv_lens);
  }
  probe.fit_mask();
  return probe;
}

}  // namespace

std::vector<Probe> in_larger_batches(const Probe& probe) {
  if (!probe.item.tensors.empty()) return {};
  std::vector<Probe> probes{with_neighbours(probe, 2)};
  for (std::int64_t count = most_neighbours; count > 2 && probes.size() == 1; count /= 2) {
    if (Probe crowd = with_neighbours(probe, count); cost_of(crowd) <= crowd_allowance)
      probes.push_back(std::move(crowd));
  }
  std::erase_if(probes, [](const Probe& one) { return !one.is_valid(); });
  return probes;
}

std::vector<Probe> invariance_cases(DType dtype, Pass pass) {
  Catalogue cases(dtype, pass);
  cases.add("decoding in a batch", 4, 1, 4100, 32).problem.kv_heads = 1;
  cases.add("decoding in a batch", 1, 1, 1030, 32);
  cases.add("prefill in a batch", 1, 200, 200, 32).problem.causal = Causal::top_left;
  Problem& mixed = cases.add("decoding beside prefill", 2, 20, 1030, 32).problem;
  mixed.batch = 2;
  mixed.ragged = Ragged{{1, 20}, {1030, 300}};
  std::vector<Probe> probes;
  for (const Probe& probe : cases.finish())
    std::ranges::move(in_larger_batches(probe), std::back_inserter(probes));
  return probes;
}

}  // namespace sdpa
