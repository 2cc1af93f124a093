#include "sweep/models/model_heads.hpp"

#include <fmt/format.h>

#include <cmath>

#include "support/errors.hpp"

namespace sdpa {
namespace {

ModelConfig::Names hidden_size_names() {
  return {"hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim"};
}

std::int64_t share_of_hidden_size(const ModelConfig& config, std::int64_t heads) {
  const std::int64_t hidden = config.required_count(hidden_size_names(), " and head_dim");
  if (hidden % heads != 0) {
    throw InputError(
        fmt::format("head_dim is missing, and {} heads do not divide the hidden size of {}", heads, hidden));
  }
  return hidden / heads;
}

std::optional<std::int64_t> stated_kv_heads(const ModelConfig& config) {
  const auto stated = config.count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads",
                                    "multi_query_group_num", "attn_config/kv_n_heads"});
  // The first Falcon models carry a count of KV heads that they do not use.
  return config.flag({"multi_query"}) == true && config.flag({"new_decoder_architecture"}) != true ? 1
                                                                                                   : stated;
}

std::optional<std::int64_t> stated_head_dim(const ModelConfig& config) {
  const auto stated = config.count({"attention_head_dim", "head_dim", "d_kv", "kv_channels"});
  if (const auto unrotated = config.count({"qk_nope_head_dim"}))
    return *unrotated + config.count({"qk_rope_head_dim"}, 0).value_or(0);
  return stated;
}

/// Models with latent attention put YaRN's temperature into the scale; others put it into q and k.
std::optional<double> yarn_temperature(const ModelConfig& config) {
  if (config.find({"qk_nope_head_dim"}) == nullptr) return std::nullopt;
  const std::string rope = config.find({"rope_scaling"}) != nullptr ? "rope_scaling/" : "rope_parameters/";
  const Json* const type = config.find({rope + "rope_type", rope + "type"});
  const double factor = config.number({rope + "factor"}).value_or(1);
  const double weight = config.number({rope + "mscale_all_dim"}).value_or(0);
  if (type == nullptr || *type == "default" || factor <= 1 || weight == 0) return std::nullopt;
  return std::pow(1 + 0.1 * weight * std::log(factor), 2);
}

std::optional<double> scale_of(const ModelConfig& config, double head_dim) {
  if (config.flag({"scale_attn_weights"}) == false) return 1;
  if (const auto scale = config.number({"attention_multiplier", "attn_config/softmax_scale"})) return scale;
  if (const auto scalar = config.number({"query_pre_attn_scalar"})) {
    if (*scalar > 0) return 1 / std::sqrt(*scalar);
    throw InputError(
        fmt::format("{}query_pre_attn_scalar: got {}, expected a positive number", config.prefix(), *scalar));
  }
  const auto temperature = yarn_temperature(config);
  return temperature ? std::optional(*temperature / std::sqrt(head_dim)) : std::nullopt;
}

}  // namespace

Json heads_of(const ModelConfig& config, ModelKind side, Doubts& doubts) {
  const std::int64_t heads = config.required_count(
      {"num_attention_heads", "n_head", "n_heads", "num_heads",
       side == ModelKind::encoder ? "encoder_attention_heads" : "decoder_attention_heads",
       "attention_heads"});
  const auto kv_heads = stated_kv_heads(config);
  const auto stated_size = stated_head_dim(config);
  config.find(hidden_size_names());  // It counts as read where head_dim overrides it.
  const std::int64_t size = stated_size ? *stated_size : share_of_hidden_size(config, heads);
  Json fields{{"heads", heads}, {"kv_heads", kv_heads.value_or(heads)}, {"head_dim", size}};
  // Only a nested config is saved without its defaults.
  const auto doubt = [&](const char* key, std::int64_t assumed) {
    if (config.prefix().empty() || config.family().is_checked) return;
    doubts.insert(fmt::format("{}{} is missing and this model's default is not known, so {} is assumed",
                              config.prefix(), key, assumed));
  };
  if (!kv_heads) doubt("num_key_value_heads", heads);
  if (!stated_size) doubt("head_dim", size);
  if (const auto own = config.count({"v_head_dim"}); own && *own != size) fields["value_dim"] = *own;
  if (const auto scale = scale_of(config, static_cast<double>(size))) fields["scale"] = *scale;
  if (const auto cap = config.number({"attn_logit_softcapping"})) fields["softcap"] = *cap;
  if (config.flag({"sinks"}) == true) fields["sinks"] = true;
  const Json* const positions = config.find({"position_embedding_type"});
  if (config.flag({"alibi", "attn_config/alibi"}) == true || (positions != nullptr && *positions == "alibi"))
    fields["alibi"] = true;
  if (positions != nullptr && dump_json(*positions).find("relative") != std::string::npos)
    doubts.insert("the cases leave out the relative positions of position_embedding_type");
  return fields;
}

}  // namespace sdpa
