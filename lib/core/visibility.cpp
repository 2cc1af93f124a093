#include "core/visibility.hpp"

#include <algorithm>

namespace sdpa {

Visibility::Visibility(const Problem& problem) : problem_(problem) {
  if (!problem.documents) return;
  document_starts_.push_back(0);
  for (const std::int64_t length : problem.documents->lengths)
    document_starts_.push_back(document_starts_.back() + length);
}

std::int64_t Visibility::centre_of(std::int64_t entry, std::int64_t query) const {
  if (problem_.causal == Causal::top_left) return query;
  return query + problem_.kv_len_of(entry) - problem_.seq_len_of(entry);
}

KeyRange Visibility::keys_of(std::int64_t entry, std::int64_t query) const {
  const std::int64_t centre = centre_of(entry, query);
  KeyRange keys{0, problem_.kv_len_of(entry) - 1};
  if (problem_.causal != Causal::none)
    keys.last = std::min(keys.last, std::max(centre, problem_.prefix_len - 1));
  if (problem_.window_left && *problem_.window_left < centre) keys.first = centre - *problem_.window_left;
  if (problem_.window_right && *problem_.window_right < keys.last - centre)
    keys.last = centre + *problem_.window_right;
  const auto keep_within = [&](std::int64_t start, std::int64_t length) {
    keys = {std::max(keys.first, start), std::min(keys.last, start + length - 1)};
  };
  if (const std::int64_t chunk = problem_.chunk_size; chunk > 0)
    keep_within(centre / chunk * chunk, centre < 0 ? 0 : chunk);
  if (problem_.documents) {
    const auto next = std::ranges::upper_bound(document_starts_, query);
    keep_within(next[-1], next[0] - next[-1]);
  }
  return keys;
}

KeyRange Visibility::named_by(std::int64_t index, KeyRange keys) const {
  const std::int64_t block = problem_.top_k_block;
  return {std::max(keys.first, index * block), std::min(keys.last, (index + 1) * block - 1)};
}

}  // namespace sdpa
