// Which keys a model's queries see: in which direction, and how far.
#pragma once

#include "sweep/models/model_config.hpp"

namespace sdpa {

/// An encoder-decoder model counts as its decoder. Adds a warning if it has to guess.
ModelKind kind_of(const ModelConfig& config, std::vector<std::string>& warnings);

/// For each kind of layer, how many keys a query sees to its left, and in an encoder to its right as well.
/// Absent for layers without a window, which come last. Never empty.
std::vector<std::optional<std::int64_t>> reaches_of(const ModelConfig& config, ModelKind kind);

}  // namespace sdpa
