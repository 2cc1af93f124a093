// The lengths of a ragged batch, or of documents, in the arrangements that the table of fields names.
#pragma once

#include <string_view>

#include "core/problem.hpp"
#include "support/random.hpp"

namespace sdpa {

/// For the problem's batch, with its seq_len and kv_len as the longest.
Ragged arrange_ragged(std::string_view arrangement, const Problem& problem, Random random);
Documents arrange_documents(std::string_view arrangement, std::int64_t total, Random random);

}  // namespace sdpa
