// The keys that one query sees, in order: a run of them, or those that top_k picks from it.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/visibility.hpp"

namespace sdpa::reference {

class SeenKeys {
 public:
  explicit SeenKeys(KeyRange run) : first_(run.first), size_(run.size()) {}
  explicit SeenKeys(std::vector<std::int64_t> sorted)
      : size_(std::ssize(sorted)), picked_(std::move(sorted)) {}

  std::int64_t size() const { return size_; }
  /// INT64_MAX past the last.
  std::int64_t operator[](std::int64_t at) const {
    if (at >= size_) return INT64_MAX;
    return picked_.empty() ? first_ + at : picked_[at];
  }
  std::optional<std::int64_t> place_of(std::int64_t key) const {
    const std::int64_t at =
        picked_.empty() ? key - first_ : std::ranges::lower_bound(picked_, key) - picked_.begin();
    return at >= 0 && (*this)[at] == key ? std::optional(at) : std::nullopt;
  }

 private:
  std::int64_t first_ = 0;
  std::int64_t size_;
  std::vector<std::int64_t> picked_;
};

}  // namespace sdpa::reference
