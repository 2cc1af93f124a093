#include "sweep/models/model_layers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/errors.hpp"
#include "support/text.hpp"
#include "sweep/models/model_heads.hpp"

namespace sdpa {
namespace {

void check_layer_count(std::int64_t count) {
  constexpr std::int64_t most = 2000;
  if (count > most) throw InputError(fmt::format("it has {} layers; the limit is {}", count, most));
}

ModelConfig::Names layer_count_names() { return {"num_hidden_layers", "n_layer", "n_layers", "num_layers"}; }

std::int64_t count_layers(const ModelConfig& config, ModelKind side, Doubts& doubts) {
  ModelConfig::Names names{"encoder_layers", "num_encoder_layers"};
  if (side == ModelKind::decoder) names = {"decoder_layers", "num_decoder_layers"};
  auto count = config.count(names);
  const auto general = config.count(layer_count_names());
  if (side == ModelKind::encoder && count && general && *count != *general)
    doubts.insert("encoder_layers and num_hidden_layers differ, and either may count the encoder's layers");
  if (!count) count = general;
  const Json* const list =
      config.find({"layer_types", "attention_layers", "hybrid_layer_pattern", "block_configs"});
  if (!count) {
    count = list != nullptr && !list->empty() ? std::ssize(*list) : 12;
    doubts.insert(fmt::format("{}num_hidden_layers is missing, so {} is assumed", config.prefix(), *count));
  }
  check_layer_count(*count);
  return *count;
}

/// What one layer has in place of the model's fields. Absent if it has no attention.
std::optional<Json> own_fields(const ModelConfig& config, std::int64_t layer, bool has_window) {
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
  for (const auto& [own, usual] : has_window ? with_window : without) {
    if (const Json* const value = config.find({own})) fields[usual] = *value;
  }
  // Gemma 4's full layers have KV heads of their own only where V is made from K.
  if (!has_window && config.flag({"attention_k_eq_v"}) == false) fields.erase("num_key_value_heads");
  if (const Json* const heads = item_for_layer(config, {"num_attention_heads_per_layer"}, layer))
    fields["num_attention_heads"] = *heads;
  if (const Json* const listed = config.find({"per_layer_config"});
      listed != nullptr && listed->is_object()) {
    fields = Json::object();
    for (const auto& [index, own] : listed->items()) {
      if (parse_integer(index) == layer && own.is_object()) fields = own;
    }
  }
  if (config.find({"block_configs"}) != nullptr) {
    const std::string block = fmt::format("block_configs/{}/attention/", layer);
    const auto group = config.count({block + "n_heads_in_group"});
    if (!group || config.flag({block + "no_op"}) == true ||
        config.flag({block + "replace_with_linear"}) == true)
      return std::nullopt;
    fields["num_key_value_heads"] = config.required_count({"num_attention_heads"}) / *group;
  }
  return fields;
}

std::optional<std::int64_t> compression_of(const ModelConfig& config, std::int64_t layer, Doubts& doubts) {
  const Json* const type = item_for_layer(config, {"layer_types"}, layer);
  const bool goes_by_type =
      type != nullptr && type->is_string() && config.find({"compress_rates"}) != nullptr;
  const auto rate = config.count({goes_by_type ? "compress_rates/" + type->get<std::string>()
                                               : fmt::format("compress_ratios/{}", layer)},
                                 0);
  if (rate.value_or(0) <= 1) return std::nullopt;
  doubts.insert(
      "the compressed layers' cases see every compressed key, though the model may pick among them");
  return rate;
}

double dropout_of(const ModelConfig& config) {
  ModelConfig::Names names{"attention_dropout", "attention_probs_dropout_prob", "attn_pdrop", "attn_dropout",
                           "attn_config/attn_pdrop"};
  // T5 and its kin, known by d_kv, have one rate for everything.
  if (config.find({"d_kv"}) != nullptr) names.emplace_back("dropout_rate");
  return config.number(names).value_or(0);
}

/// Absent for text. An image's size is one number, or a height and a width.
std::optional<std::int64_t> fixed_input_length(const ModelConfig& config) {
  if (config.find({"num_mel_bins"}) != nullptr) return config.count({"max_source_positions"});
  const std::vector<std::int64_t> image = config.counts("image_size");
  const std::vector<std::int64_t> patch = config.counts("patch_size");
  if (image.empty() || patch.empty()) return std::nullopt;
  return (image.front() / patch.front()) * (image.back() / patch.back()) +
         config.count({"class_tokens"}, 0).value_or(1) + config.count({"num_register_tokens"}, 0).value_or(0);
}

ModelLayer layer_with_heads(const ModelConfig& config, ModelKind side, LayerRole role, Doubts& doubts) {
  const std::string dtype = stated_dtype(config);
  ModelLayer layer{.role = role, .fields = heads_of(config, side, doubts), .dropout = dropout_of(config)};
  layer.fields["dtype"] = dtype.empty() ? "float32" : dtype;
  if (const auto rank = config.count({"kv_lora_rank"}); rank && config.find({"qk_nope_head_dim"}) != nullptr)
    layer.latent = {*rank, config.count({"qk_rope_head_dim"}, 0).value_or(0)};
  return layer;
}

void add_self_attention(const ModelConfig& config, ModelKind side, LayerRole role, ModelLayers& layers,
                        Doubts& doubts) {
  const std::int64_t count = count_layers(config, side, doubts);
  for (std::int64_t index = 0; index < count; ++index) {
    const auto usual = visibility_of(config, side, index, doubts);
    const auto fields = usual ? own_fields(config, index, usual->contains("window_left")) : std::nullopt;
    if (!fields) continue;
    const ModelConfig own = config.with(*fields);
    ModelLayer layer = layer_with_heads(own, side, role, doubts);
    layer.fields.update(visibility_of(own, side, index, doubts).value_or(Json::object()));
    layer.compression = compression_of(config, index, doubts);
    // T5 and its kin add a learnt bias for each distance.
    if (config.find({"d_kv"}) != nullptr &&
        config.find({"relative_attention_num_buckets", "relative_attention_max_distance"}) != nullptr)
      layer.fields["mask"] = "additive";
    if (const auto length = side == ModelKind::encoder ? fixed_input_length(config) : std::nullopt)
      layer.fields["seq_len"] = *length;
    const auto same = std::ranges::find(layers, layer, &ModelLayers::value_type::first);
    ++(same != layers.end() ? *same : layers.emplace_back(std::move(layer), 0)).second;
  }
}

/// A detector's decoder has a fixed set of queries, which see each other and the image.
void add_queries(const ModelConfig& config, std::int64_t queries, ModelLayers& layers, Doubts& doubts) {
  for (const std::int64_t keys : {queries, usual_input_length}) {
    ModelLayer layer = layer_with_heads(config, ModelKind::decoder, LayerRole::self, doubts);
    layer.fields.update({{"seq_len", queries}, {"kv_len", keys}});
    layers.emplace_back(std::move(layer), count_layers(config, ModelKind::decoder, doubts));
  }
  doubts.insert("the number of an image's tokens is not in the config, so usual lengths are assumed");
}

}  // namespace

void refuse_too_many_layers(const ModelConfig& config) {
  const Json* const count = config.find(layer_count_names());
  if (count != nullptr && count->is_number_integer()) check_layer_count(count->get<std::int64_t>());
}

std::string stated_dtype(const ModelConfig& config) {
  const std::string dtype = config.text({"dtype", "torch_dtype"});
  return dtype == "auto" ? "" : dtype;
}

ModelLayers read_layers(const ModelConfig& config, Doubts& doubts) {
  if (config.root().contains("_diffusers_version") || config.root().contains("_class_name")) {
    throw InputError(
        "a diffusion model's attention depends on its blocks and on the image's size, which its config does "
        "not tell");
  }
  if (config.has_section("encoder") && config.has_section("decoder"))
    throw InputError(R"(it joins two models, under "encoder" and "decoder", and import reads one)");
  const ModelKind kind = kind_of(config, doubts);
  const bool has_two_sides = config.flag({"is_encoder_decoder"}) == true;
  ModelLayers layers;
  add_self_attention(config, kind, LayerRole::self, layers, doubts);
  if (has_two_sides && kind == ModelKind::decoder) {
    add_self_attention(config, ModelKind::encoder, LayerRole::encoder, layers, doubts);
    ModelLayer cross = layer_with_heads(config, kind, LayerRole::cross, doubts);
    if (const auto length = fixed_input_length(config)) cross.fields["kv_len"] = *length;
    layers.emplace_back(std::move(cross), count_layers(config, kind, doubts));
  } else if (const auto queries = has_two_sides ? config.count({"num_queries"}) : std::nullopt) {
    add_queries(config, *queries, layers, doubts);
  }
  if (layers.empty()) throw InputError("none of its layers has attention");
  return layers;
}

}  // namespace sdpa
