// The entries of Tensors::key_indices, wherever they are held.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/addressing.hpp"

namespace sdpa {

/// Calls visit(query, row) for each query of each sequence and head in turn, where `row` counts the rows of a
/// dense key_indices.
void for_each_index_row(const Problem& problem,
                        const std::function<void(const RowPosition& query, std::int64_t row)>& visit);

/// Says where an index is out of range, or is repeated in its row. `indices` is on the host, and may be
/// unaligned.
std::optional<std::string> find_index_fault(const Problem& problem, const TensorView& indices);

}  // namespace sdpa
