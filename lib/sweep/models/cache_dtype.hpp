#pragma once

#include "sweep/models/model_visibility.hpp"

namespace sdpa {

/// The kv_dtype that a quantised checkpoint asks for; empty if it asks for none, or with a doubt, for one
/// that we do not have. `beside` is its hf_quant_config.json, or null.
std::string cache_dtype_of(const ModelConfig& config, const Json& beside, Doubts& doubts);

}  // namespace sdpa
