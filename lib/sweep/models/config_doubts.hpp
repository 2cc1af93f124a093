#pragma once

#include "sweep/models/model_layers.hpp"

namespace sdpa {

/// Adds a doubt unless the family is checked, and every key on attention is understood. Call it after
/// read_layers, which gave `layers`: it goes by what that has asked for.
void doubt_the_unknown(const ModelConfig& config, const ModelLayers& layers, Doubts& doubts);

/// Adds a doubt if the model's real input gets another mask than the plain text that we record.
void doubt_the_prompt(const ModelConfig& config, Doubts& doubts);

}  // namespace sdpa
