#include "sweep/models/model_layers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/errors.hpp"
#include "sweep/models/model_visibility.hpp"

namespace sdpa {
namespace {

std::int64_t share_of_hidden_size(const ModelConfig& config, std::int64_t heads) {
  const std::int64_t hidden = config.required_count(
      {"hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim"}, " and head_dim");
  if (hidden % heads != 0) {
    throw InputError(
        fmt::format("head_dim is missing, and {} heads do not divide the hidden size of {}", heads, hidden));
  }
  return hidden / heads;
}

/// Fields that stand for others in the layers with a window, or in those without.
Json fields_by_window(const ModelConfig& config, bool windowed) {
  using Renamings = std::initializer_list<std::pair<const char*, const char*>>;
  const Renamings with_window{{"swa_num_attention_heads", "num_attention_heads"},
                              {"swa_num_key_value_heads", "num_key_value_heads"},
                              {"swa_head_dim", "head_dim"},
                              {"swa_v_head_dim", "v_head_dim"},
                              {"add_swa_attention_sink_bias", "sinks"}};
  const Renamings without{{"global_head_dim", "head_dim"},
                          {"num_global_key_value_heads", "num_key_value_heads"},
                          {"add_full_attention_sink_bias", "sinks"}};
  Json fields = Json::object();
  if (const auto factor = config.count({"swa_key_value_factor"}); factor && windowed)
    fields["num_key_value_heads"] = *factor * stated_kv_heads(config).value_or(1);
  for (const auto& [own, usual] : windowed ? with_window : without) {
    if (const Json* const value = config.find({own})) fields[usual] = *value;
  }
  return fields;
}

/// What each layer with a window, or each without, has in place of the model's fields.
std::vector<Json> fields_by_layer(const ModelConfig& config, bool windowed) {
  const Json common = fields_by_window(config, windowed);
  std::vector<Json> layers;
  if (const Json* const blocks = config.find({"block_configs"}); blocks != nullptr && blocks->is_array()) {
    for (std::size_t i = 0; i < blocks->size(); ++i) {
      const std::string block = fmt::format("block_configs/{}/attention/", i);
      const auto group = config.count({block + "n_heads_in_group"});
      if (!group || config.flag({block + "no_op"}) == true ||
          config.flag({block + "replace_with_linear"}) == true)
        continue;
      layers.push_back({{"num_key_value_heads", config.required_count({"num_attention_heads"}) / *group}});
    }
  } else if (const Json* const own = config.find({"per_layer_config"}); own != nullptr && own->is_object()) {
    const Json* const listed = config.find({"layer_types"});
    const Json types = listed != nullptr && listed->is_array() ? *listed : Json::array();
    std::map<std::int64_t, Json> by_index;
    for (const auto& [index, fields] : own->items()) {
      if (fields.is_object()) by_index[parse_integer(index).value_or(-1)] = fields;
    }
    for (std::int64_t i = 0; i < std::ssize(types); ++i) {
      if (types[static_cast<std::size_t>(i)] == (windowed ? "sliding_attention" : "full_attention"))
        layers.push_back(by_index.contains(i) ? by_index[i] : Json::object());
    }
  }
  return layers.empty() ? std::vector<Json>(1, common) : layers;
}

}  // namespace

std::optional<std::int64_t> stated_kv_heads(const ModelConfig& config) {
  // The first Falcon models carry a count of KV heads that they do not use.
  if (config.flag({"multi_query"}) == true && config.flag({"new_decoder_architecture"}) != true) return 1;
  return config.count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads",
                       "multi_query_group_num", "attn_config/kv_n_heads"});
}

std::optional<std::int64_t> stated_head_dim(const ModelConfig& config) {
  if (const auto unrotated = config.count({"qk_nope_head_dim"}))
    return *unrotated + config.count({"qk_rope_head_dim"}, 0).value_or(0);
  return config.count({"attention_head_dim", "head_dim", "d_kv", "kv_channels"});
}

Json heads_of(const ModelConfig& config, ModelKind kind) {
  const std::int64_t heads = config.required_count(
      {"num_attention_heads", "n_head", "n_heads", "num_heads",
       kind == ModelKind::encoder ? "encoder_attention_heads" : "decoder_attention_heads",
       "attention_heads"});
  const auto head_dim = stated_head_dim(config);
  Json fields{{"heads", heads},
              {"kv_heads", stated_kv_heads(config).value_or(heads)},
              {"head_dim", head_dim ? *head_dim : share_of_hidden_size(config, heads)}};
  if (const auto size = config.count({"v_head_dim"})) fields["value_dim"] = *size;
  if (config.flag({"sinks"}) == true) fields["sinks"] = true;
  return fields;
}

std::vector<LayerKind> layer_kinds_of(const ModelConfig& config, ModelKind kind) {
  std::vector<LayerKind> kinds;
  for (const auto reach : reaches_of(config, kind)) {
    for (const Json& fields : fields_by_layer(config, reach.has_value())) {
      const ModelConfig layer = config.with(fields);
      LayerKind found{heads_of(layer, kind),
                      reach && fields.contains("sliding_window") ? reaches_of(layer, kind)[0] : reach};
      if (std::ranges::count(kinds, found) == 0) kinds.push_back(std::move(found));
    }
  }
  return kinds;
}

std::set<std::int64_t> compression_rates_of(const ModelConfig& config) {
  std::set<std::int64_t> rates;
  const Json* const given = config.find({"compress_rates", "compress_ratios"});
  for (const Json& rate : given != nullptr ? *given : Json::array()) {
    if (rate.is_number_unsigned() && rate > 1 && rate < INT32_MAX) rates.insert(rate.get<std::int64_t>());
  }
  return rates;
}

}  // namespace sdpa
