// How much work a problem is, by definition and whoever runs it.
#pragma once

#include <span>

#include "core/problem.hpp"

namespace sdpa {

/// The entries of Tensors::block_mask. Without them, the work of a block-sparse problem is an estimate.
using KeptBlocks = std::span<const std::uint8_t>;
/// Those of Tensors::key_indices. Without them, each query is taken to see all the keys that top_k allows.
using KeyIndices = std::span<const std::int32_t>;

/// Query-key pairs, over all heads, that causality, the window, the structured masks and top_k leave. A mask
/// tensor does not reduce the count, unless it is that of the user's function.
double visible_pairs(const Problem& problem, KeptBlocks blocks = {});
/// Of the timed pass.
double flop_count(const Problem& problem, KeptBlocks blocks = {}, KeyIndices indices = {});
/// The least memory traffic of the timed pass: each tensor once, as it is stored, less the keys that no query
/// sees.
double bytes_moved(const Problem& problem, KeptBlocks blocks = {}, KeyIndices indices = {});
/// The size of all inputs and outputs.
double tensor_bytes(const Problem& problem);

}  // namespace sdpa
