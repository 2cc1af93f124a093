#pragma once

#include <string>
#include <vector>

namespace sdpa {

struct ImportRequest {
  /// A Hugging Face config.json, its folder, or a name on the hub.
  std::string model;
  std::string python = "python3";
  /// Reads the config whatever is in doubt, and warns of each doubt.
  bool guesses = false;
};

struct ImportedModel {
  std::string sweep;  ///< The text of a sweep file.
  std::vector<std::string> warnings;
};

/// Records the model's calls with the user's transformers, or else reads a config that leaves no doubt.
/// Anything else is an InputError with the causes and the ways on.
ImportedModel import_model(const ImportRequest& request);

}  // namespace sdpa
