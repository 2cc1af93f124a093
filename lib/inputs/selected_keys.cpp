#include "inputs/selected_keys.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/key_indices.hpp"
#include "core/visibility.hpp"
#include "inputs/tensor_file.hpp"
#include "support/random.hpp"

namespace sdpa {

void write_key_indices(const Case& item, std::uint64_t seed, std::span<std::int32_t> indices) {
  const Problem& problem = item.problem;
  if (!item.tensors.empty() &&
      TensorFile(item.tensors, item.tensors_layout).load_key_indices(problem, indices))
    return;
  const Visibility visibility(problem);
  const std::int64_t block = problem.top_k_block;
  // The start of a shuffle. Each row puts back what it moved, so it costs top_k and not the length.
  std::vector<std::int32_t> deck(static_cast<std::size_t>(problem.kv_len / block + 1));
  std::iota(deck.begin(), deck.end(), 0);
  for_each_index_row(problem, [&](const RowPosition& query, std::int64_t row) {
    const std::span<std::int32_t> own = indices.subspan(row * problem.top_k, problem.top_k);
    const KeyRange keys = visibility.keys_of(query.entry, query.row);
    const KeyRange choices = keys.is_empty() ? KeyRange{} : KeyRange{keys.first / block, keys.last / block};
    const std::int64_t count = std::min(choices.size(), problem.top_k);
    Random random = Random(~seed).stream(row);
    for (std::int64_t at = 0; at < count; ++at) {
      std::int32_t& drawn = deck[random.between(choices.first + at, choices.last)];
      own[at] = std::exchange(drawn, deck[choices.first + at]);
    }
    for (const std::int32_t index : own.first(count)) deck[index] = index;
    std::iota(deck.begin() + choices.first, deck.begin() + choices.first + count, choices.first);
    std::ranges::fill(own.subspan(count), -1);
  });
}

}  // namespace sdpa
