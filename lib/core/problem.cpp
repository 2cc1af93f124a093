#include "core/problem.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sdpa {

double Problem::effective_scale() const {
  return scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)));
}

// As in llama.cpp: the largest power of two that divides the head size, and for V at most 64.
std::int64_t Problem::key_rotation() const {
  if (!kv_rotation) return 1;
  // A V that lies in K must be whole runs of it.
  const std::int64_t sizes = shared_kv ? head_dim | value_dim : head_dim;
  return sizes & -sizes;
}

std::int64_t Problem::value_rotation() const {
  return !kv_rotation || shared_kv ? key_rotation() : std::min<std::int64_t>(value_dim & -value_dim, 64);
}

Problem Problem::unquantised() const {
  Problem source = *this;
  source.dtype = source_dtype();
  source.kv_dtype.reset();
  source.v_dtype.reset();
  source.kv_rotation = false;
  return source;
}

std::int64_t Problem::total_queries() const {
  return ragged ? std::reduce(ragged->seq_lens.begin(), ragged->seq_lens.end()) : batch * seq_len;
}

std::int64_t Problem::total_keys() const {
  return ragged ? std::reduce(ragged->kv_lens.begin(), ragged->kv_lens.end()) : batch * kv_len;
}

std::int64_t Problem::page_count() const {
  if (!page_size) return 0;
  const auto pages_for = [&](std::int64_t keys) { return keys == 0 ? 0 : (keys - 1) / *page_size + 1; };
  if (!ragged) return batch * pages_for(kv_len) + spare_pages;
  std::int64_t pages = spare_pages;
  for (const std::int64_t keys : ragged->kv_lens) pages += pages_for(keys);
  return pages;
}

}  // namespace sdpa
