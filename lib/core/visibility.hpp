// Which keys a query sees, by the definition of each field. The kernels work this out for themselves.
#pragma once

#include "core/problem.hpp"

namespace sdpa {

struct KeyRange {
  std::int64_t first = 0;
  std::int64_t last = -1;

  bool holds(std::int64_t key) const { return key >= first && key <= last; }
  bool is_empty() const { return last < first; }
  std::int64_t size() const { return is_empty() ? 0 : last - first + 1; }
};

/// Causality, the prefix, the window, documents and chunks leave one run of keys. Tensors may hide more.
class Visibility {
 public:
  explicit Visibility(const Problem& problem);

  /// The key on the query's diagonal, which may lie outside the keys.
  std::int64_t centre_of(std::int64_t entry, std::int64_t query) const;
  KeyRange keys_of(std::int64_t entry, std::int64_t query) const;
  /// The part of `keys` that an index of top_k names. It is empty for padding.
  KeyRange named_by(std::int64_t index, KeyRange keys) const;

 private:
  const Problem& problem_;
  std::vector<std::int64_t> document_starts_;
};

}  // namespace sdpa
