// The kinds of attention layer in a model, which may differ in their heads, sizes, windows and sinks.
#pragma once

#include "sweep/models/model_config.hpp"

namespace sdpa {

std::optional<std::int64_t> stated_kv_heads(const ModelConfig& config);
std::optional<std::int64_t> stated_head_dim(const ModelConfig& config);

/// The case fields heads, kv_heads, head_dim, and if need be value_dim and sinks, as the config states them
/// for the whole model.
Json heads_of(const ModelConfig& config, ModelKind kind);

struct LayerKind {
  Json heads;                         ///< As from heads_of.
  std::optional<std::int64_t> reach;  ///< As from reaches_of.

  bool operator==(const LayerKind&) const = default;
};

/// Never empty.
std::vector<LayerKind> layer_kinds_of(const ModelConfig& config, ModelKind kind);

/// For each kind of layer that also sees the earlier tokens in a compressed form, how many make one key.
std::set<std::int64_t> compression_rates_of(const ModelConfig& config);

}  // namespace sdpa
