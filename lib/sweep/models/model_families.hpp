// What transformers knows of a model_type, and a config.json therefore need not say.
#pragma once

#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"

namespace sdpa {

enum class ModelKind : std::uint8_t { decoder, encoder };

struct ModelFamily {
  /// Whether scripts/measure/survey-import has seen our reading of its configs agree with its real calls.
  bool is_checked = false;
  std::optional<ModelKind> kind;
  /// Its keys on attention. What it fixes in its code goes under the name that others give it.
  Json defaults = Json::object();
  /// Keys whose defaults it works out in a way that we do not know.
  std::vector<std::string> needed_keys;
  /// Of a model that has a text model inside.
  std::string text_model_type;
};

ModelFamily model_family(const std::string& model_type);

/// Both go by the words in the key's name.
bool bears_on_attention(const std::string& key);
/// Even at its default: the survey's short inputs may not show what it does.
bool is_never_ignored(const std::string& key);

}  // namespace sdpa
