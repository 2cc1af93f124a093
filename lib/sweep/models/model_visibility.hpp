// Which keys a model's queries see, by its config: in which direction, and how far.
#pragma once

#include "sweep/models/model_config.hpp"

namespace sdpa {

/// Reasons why a reading of a config may not be what the model does.
using Doubts = std::set<std::string>;

/// Of a list that has one for each layer. Null if there is no such list.
const Json* item_for_layer(const ModelConfig& config, const ModelConfig::Names& names, std::int64_t layer);

/// An encoder-decoder model counts as its decoder.
ModelKind kind_of(const ModelConfig& config, Doubts& doubts);

/// The case fields for causality, a window and chunks. Absent for a layer without attention.
std::optional<Json> visibility_of(const ModelConfig& config, ModelKind kind, std::int64_t layer,
                                  Doubts& doubts);

}  // namespace sdpa
