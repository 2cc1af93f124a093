#pragma once

#include "sweep/models/model_visibility.hpp"

namespace sdpa {

/// The case fields for a layer's heads, their sizes, and what is done to their scores.
Json heads_of(const ModelConfig& config, ModelKind side, Doubts& doubts);

}  // namespace sdpa
