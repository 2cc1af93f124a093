#pragma once

#include "sweep/models/model_config.hpp"

namespace sdpa {

/// Adds prefill, decode and training cases for each kind of layer, and what all of them share. The sweep
/// has the fields of heads_of.
void add_cases(const ModelConfig& config, ModelKind kind, Json& sweep, std::vector<std::string>& warnings);

}  // namespace sdpa
