#pragma once

#include <string>
#include <vector>

#include "core/encodings/json.hpp"

namespace sdpa {

/// A sweep of prefill, decode and training cases for the attention that a Hugging Face config.json describes.
/// `warnings` gets what was assumed or left out. Throws an InputError that names the field that is missing or
/// at fault.
Json sweep_for_model(const Json& root, std::vector<std::string>& warnings);

}  // namespace sdpa
