// What a model's attention is at every length, whether that was recorded or read from its config.
#pragma once

#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"

namespace sdpa {

/// Tokens of an input whose length a config does not give.
constexpr std::int64_t usual_input_length = 512;

/// `encoder` and `cross` are those of an encoder-decoder model, whose decoder is `self`.
enum class LayerRole : std::uint8_t { self, encoder, cross };

/// Latent attention caches one key for all heads, whose first `rank` columns are the value.
struct Latent {
  std::int64_t rank = 0;
  std::int64_t rotated = 0;

  bool operator==(const Latent&) const = default;
};

struct ModelLayer {
  LayerRole role = LayerRole::self;
  /// Case fields. They have a length only where the model fixes it, as for an image.
  Json fields;
  double dropout = 0;
  std::optional<Latent> latent;
  /// The layer also sees the tokens before its window, so many to a key. A top_k picks among those keys.
  std::optional<std::int64_t> compression;

  bool operator==(const ModelLayer&) const = default;
};

/// Each kind of layer, and how many there are of it.
using ModelLayers = std::vector<std::pair<ModelLayer, std::int64_t>>;

}  // namespace sdpa
