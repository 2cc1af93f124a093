#pragma once

#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"

namespace sdpa {

struct ModelFiles {
  Json config;
  Json quantization;  ///< Its hf_quant_config.json, or null.
};

/// From a config.json, its folder, or a name on the Hugging Face hub, which `python` fetches.
ModelFiles read_model_files(const std::string& model, const std::string& python);

}  // namespace sdpa
