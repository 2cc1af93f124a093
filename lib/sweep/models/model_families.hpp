// What transformers knows of a model_type, and a config.json therefore need not say.
#pragma once

#include <cstdint>
#include <string_view>

namespace sdpa {

enum class ModelKind : std::uint8_t { decoder, encoder };

struct ModelFamily {
  std::string_view types;  ///< Separated by spaces.
  ModelKind kind;
  /// Members of a JSON object. What a family fixes in its code goes under the name that others give it.
  std::string_view defaults;
};

/// Null if it is not known.
const ModelFamily* find_model_family(std::string_view model_type);

/// Whether scripts/measure/survey-import has seen `import` agree with the calls of this type's default model.
bool is_checked_family(std::string_view model_type);

}  // namespace sdpa
