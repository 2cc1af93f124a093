// A model's layers as its config states them, for where transformers cannot tell.
#pragma once

#include "sweep/models/model_layer.hpp"
#include "sweep/models/model_visibility.hpp"

namespace sdpa {

/// Never empty. Throws an InputError that names the field that is missing or at fault.
ModelLayers read_layers(const ModelConfig& config, Doubts& doubts);

/// Building them would take all the memory.
void refuse_too_many_layers(const ModelConfig& config);

/// Empty if the config names none.
std::string stated_dtype(const ModelConfig& config);

}  // namespace sdpa
