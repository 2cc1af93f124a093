#pragma once

#include "io/json.hpp"

namespace sdpa {

/// A sweep of prefill, decode and training cases for the attention that a Hugging Face config.json describes.
/// Throws an InputError that names the field that is missing or at fault.
Json sweep_for_model(const Json& root);

}  // namespace sdpa
