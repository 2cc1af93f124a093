// Work on a long run of bytes or elements, shared among threads.
#pragma once

#include <algorithm>

#include "support/thread_pool.hpp"

namespace sdpa {

/// Far more than starting a task costs, and little beside a cache.
inline constexpr std::int64_t piece_length = std::int64_t{1} << 18;

inline std::int64_t pieces_in(std::int64_t length) { return (length + piece_length - 1) / piece_length; }

/// Calls work(first, count) for each piece of the length.
template <typename Work>
void for_each_piece(ThreadPool& pool, std::int64_t length, const Work& work) {
  pool.run(pieces_in(length), [&](std::int64_t piece, int /*thread*/) {
    work(piece * piece_length, std::min(piece_length, length - piece * piece_length));
  });
}

}  // namespace sdpa
