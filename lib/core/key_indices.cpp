#include "core/key_indices.hpp"

#include <fmt/format.h>

#include <cstring>
#include <utility>

namespace sdpa {

void for_each_index_row(const Problem& problem,
                        const std::function<void(const RowPosition& query, std::int64_t row)>& visit) {
  const std::int64_t heads = problem.index_heads();
  const std::int64_t head_rows = problem.ragged ? problem.total_queries() : problem.seq_len;
  for (std::int64_t entry = 0, first = 0; entry < problem.batch; ++entry) {
    for (std::int64_t head = 0; head < heads; ++head) {
      for (std::int64_t query = 0; query < problem.seq_len_of(entry); ++query)
        visit({entry, head, query}, first + head * head_rows + query);
    }
    first += problem.seq_len_of(entry) * (problem.ragged ? 1 : heads);
  }
}

std::optional<std::string> find_index_fault(const Problem& problem, const TensorView& indices) {
  const auto count_for = [&](std::int64_t keys) {
    return (keys + problem.top_k_block - 1) / problem.top_k_block;
  };
  std::vector<std::int64_t> last_row(static_cast<std::size_t>(count_for(problem.kv_len)), -1);
  std::vector<std::int32_t> own(static_cast<std::size_t>(problem.top_k));
  std::optional<std::string> fault;
  for_each_index_row(problem, [&](const RowPosition& query, std::int64_t row) {
    if (fault) return;
    const Extents& shape = indices.shape;
    const Extents at{row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]};
    std::memcpy(own.data(), address_in(indices, row_offset(indices, at[0], at[1], at[2])),
                own.size() * sizeof own[0]);
    const std::int64_t count = count_for(problem.kv_len_of(query.entry));
    for (const std::int32_t index : own) {
      if (index == -1) continue;
      const bool is_in_range = index >= 0 && index < count;
      if (is_in_range && std::exchange(last_row[index], row) != row) continue;
      const std::string place = fmt::format("key_indices[{}, {}, {}] has {}", at[0], at[1], at[2], index);
      fault = is_in_range
                  ? place + " twice; an index cannot be repeated, so pad with -1"
                  : fmt::format(
                        "{}, which is out of range: its sequence has {} {}, and -1 is padding", place, count,
                        problem.top_k_block == 1 ? "keys"
                                                 : fmt::format("blocks of {} keys", problem.top_k_block));
      return;
    }
  });
  return fault;
}

}  // namespace sdpa
