#pragma once

#include "sweep/models/model_layers.hpp"

namespace sdpa {

/// Adds a doubt unless the family is checked, and every key on attention is understood. Call it after
/// read_layers, which gave `layers`: it goes by what that has asked for.
void doubt_the_unknown(const ModelConfig& config, const ModelLayers& layers, Doubts& doubts);

/// Why the model's calls are not those of its family's class in transformers on plain text, if they are not.
std::optional<std::string> departure_from_family(const ModelConfig& config);

}  // namespace sdpa
