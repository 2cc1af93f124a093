// A case with embed_dim: projections of x to q, k and v, attention, and the projection back.
#pragma once

#include "core/tensors.hpp"

namespace sdpa {

/// The attention inside a layer, in the layout that its projections give.
Problem attention_of(const Problem& layer);

/// A layer's tensors, inputs first. Those of its masks are the attention's own.
std::vector<TensorSpec> layer_specs(const Problem& layer);

bool is_weight(TensorView Tensors::* member);

/// The elements of all four weights.
double weight_count(const Problem& layer);

std::optional<std::string> find_layer_fault(const Problem& problem);

}  // namespace sdpa
