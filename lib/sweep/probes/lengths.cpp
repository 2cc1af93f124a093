#include "sweep/probes/lengths.hpp"

#include <algorithm>
#include <map>

namespace sdpa {
namespace {

using Lengths = std::pair<std::int64_t, std::int64_t>;

/// What the queries and keys of one sequence are chosen from.
struct Sequence {
  Lengths longest;
  Lengths drawn;   ///< From 1 to the longest.
  bool is_marked;  ///< True of every other sequence.
};

std::int64_t to_whole_tiles(std::int64_t length, std::int64_t longest) {
  return std::min((length + 63) / 64 * 64, longest);
}

const std::map<std::string_view, Lengths (*)(const Sequence&)> ragged_arrangements{
    {"any", [](const Sequence& one) { return one.drawn; }},
    {"equal", [](const Sequence& one) { return one.longest; }},
    {"same_queries", [](const Sequence& one) { return Lengths{one.longest.first, one.drawn.second}; }},
    {"same_past",
     [](const Sequence& one) {
       const std::int64_t past = one.longest.second - one.longest.first;
       return Lengths{one.drawn.first, std::max<std::int64_t>(one.drawn.first + past, 1)};
     }},
    {"some_decode",
     [](const Sequence& one) { return Lengths{one.is_marked ? 1 : one.drawn.first, one.drawn.second}; }},
    {"one_long", [](const Sequence& one) { return Lengths{1, std::min<std::int64_t>(one.drawn.second, 3)}; }},
    {"whole_tiles",
     [](const Sequence& one) {
       return Lengths{to_whole_tiles(one.drawn.first, one.longest.first),
                      to_whole_tiles(one.drawn.second, one.longest.second)};
     }},
    {"no_queries",
     [](const Sequence& one) { return one.is_marked ? Lengths{0, one.drawn.second} : one.drawn; }},
    {"no_keys", [](const Sequence& one) { return one.is_marked ? Lengths{one.drawn.first, 0} : one.drawn; }},
    {"empty", [](const Sequence& one) { return one.is_marked ? Lengths{0, 0} : one.drawn; }}};

/// The next document's length, from one that was drawn up to the length that is left.
const std::map<std::string_view, std::int64_t (*)(std::int64_t)> document_arrangements{
    {"any", [](std::int64_t drawn) { return drawn; }},
    {"one", [](std::int64_t /*drawn*/) { return INT64_MAX; }},
    {"short", [](std::int64_t drawn) { return drawn % 3 + 1; }},
    {"whole_tiles", [](std::int64_t drawn) { return to_whole_tiles(drawn / 2 + 1, INT64_MAX); }}};

}  // namespace

Ragged arrange_ragged(std::string_view arrangement, const Problem& problem, Random random) {
  const auto lengths_of = ragged_arrangements.at(arrangement);
  const Lengths longest{problem.seq_len, problem.kv_len};
  const std::int64_t longest_at = random.between(0, problem.batch - 1);
  Ragged ragged;
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    const Lengths drawn{random.between(1, longest.first), random.between(1, longest.second)};
    const auto [queries, keys] =
        entry == longest_at ? longest : lengths_of({longest, drawn, (entry - longest_at) % 2 != 0});
    ragged.seq_lens.push_back(queries);
    ragged.kv_lens.push_back(keys);
  }
  // The most queries and the most keys need not be in one sequence.
  if (arrangement == "any") std::swap(ragged.kv_lens[longest_at], ragged.kv_lens[0]);
  return ragged;
}

Documents arrange_documents(std::string_view arrangement, std::int64_t total, Random random) {
  const auto length_of = document_arrangements.at(arrangement);
  Documents documents;
  for (std::int64_t left = total; left > 0; left -= documents.lengths.back())
    documents.lengths.push_back(std::min(length_of(random.between(1, left)), left));
  return documents;
}

}  // namespace sdpa
