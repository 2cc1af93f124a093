#include "inputs/case_work.hpp"

#include "core/work.hpp"
#include "inputs/kept_blocks.hpp"
#include "inputs/selected_keys.hpp"

namespace sdpa {

CaseWork work_of(const Case& item, std::uint64_t seed) {
  // More seeded indices than this are not drawn just to be counted, as the case may not fit in memory at all.
  constexpr std::int64_t most_drawn = 1 << 26;
  const Problem& problem = item.problem;
  const std::int64_t count = problem.total_queries() * problem.index_heads() * problem.top_k;
  std::vector<std::int32_t> indices(count <= most_drawn || !item.tensors.empty() ? count : 0);
  if (!indices.empty()) write_key_indices(item, seed, indices);
  const std::vector<std::uint8_t> blocks = kept_blocks(item, seed);
  return {flop_count(problem, blocks, indices), bytes_moved(problem, blocks, indices)};
}

}  // namespace sdpa
