#pragma once

#include "sweep/models/model_config.hpp"
#include "sweep/models/model_layer.hpp"

namespace sdpa {

/// The keys for the most tokens that a model takes. They only limit the cases' lengths.
ModelConfig::Names context_length_names();

/// The fields that all layers share, and "cases": prefill, decode and training for each kind of layer, within
/// the lengths that the config allows. `cache_dtype` is empty unless the KV cache has a type of its own.
Json model_cases(const ModelLayers& layers, const ModelConfig& config, const std::string& cache_dtype);

}  // namespace sdpa
