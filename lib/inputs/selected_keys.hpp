// The indices of a case with top_k.
#pragma once

#include <span>

#include "core/case.hpp"

namespace sdpa {

/// The entries of Tensors::key_indices: the tensors file's if it has them, else seeded. A seeded row names
/// visible keys in no order, and ends in padding if there are too few.
void write_key_indices(const Case& item, std::uint64_t seed, std::span<std::int32_t> indices);

}  // namespace sdpa
