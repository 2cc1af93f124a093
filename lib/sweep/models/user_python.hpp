// What `import` asks of the user's Python: lib/python/sdpa_import. Each throws an InputError with its
// refusal.
#pragma once

#include <filesystem>

#include "sweep/models/model_layer.hpp"

namespace sdpa {

/// The config.json of a model on the Hugging Face hub, in the user's cache.
std::filesystem::path fetch_model_config(const std::string& name, const std::string& python);

struct RecordedModel {
  std::string transformers_version;
  ModelLayers layers;
};

RecordedModel record_model(const Json& config, const std::string& python);

}  // namespace sdpa
