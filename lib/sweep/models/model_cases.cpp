#include "sweep/models/model_cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "sweep/models/model_layers.hpp"

namespace sdpa {
namespace {

/// Tokens of an input whose length a config does not give.
constexpr std::int64_t usual_input = 512;

double dropout_of(const ModelConfig& config) {
  ModelConfig::Names names{"attention_dropout", "attention_probs_dropout_prob", "attn_pdrop", "attn_dropout",
                           "attn_config/attn_pdrop"};
  // T5 and its kin, known by d_kv, have one rate for everything.
  if (config.find({"d_kv"}) != nullptr) names.emplace_back("dropout_rate");
  return config.number(names).value_or(0);
}

/// Absent for a model of text. A size is one number, or a height and a width.
std::optional<std::int64_t> image_tokens(const ModelConfig& config) {
  const std::vector<std::int64_t> image = config.counts("image_size");
  const std::vector<std::int64_t> patch = config.counts("patch_size");
  if (image.empty() || patch.empty()) return std::nullopt;
  return (image.front() / patch.front()) * (image.back() / patch.back()) +
         config.count({"class_tokens"}, 0).value_or(1) + config.count({"num_register_tokens"}, 0).value_or(0);
}

Json cases_of(const ModelConfig& config, ModelKind kind) {
  const bool encoder = kind == ModelKind::encoder;
  const auto image = encoder ? image_tokens(config) : std::nullopt;
  const std::int64_t longest =
      config
          .count({"max_position_embeddings", "n_positions", "n_ctx", "max_seq_len", "seq_length",
                  encoder ? "max_source_positions" : "max_target_positions"})
          .value_or(INT32_MAX);
  const auto lengths = [&](std::int64_t shorter, std::int64_t longer) {
    return longest <= shorter ? Json(longest) : Json{shorter, std::min(longer, longest)};
  };
  Json cases = Json::array({{{"name", "prefill"}, {"seq_len", image ? Json(*image) : lengths(512, 2048)}}});
  if (!encoder) {
    cases.push_back({{"name", "decode"},
                     {"batch", {1, 8}},
                     {"seq_len", 1},
                     {"kv_len", lengths(1024, 8192)},
                     {"causal", false}});
  }
  cases.push_back({{"name", "training"},
                   {"seq_len", image.value_or(std::min<std::int64_t>(longest, 2048))},
                   {"pass", "forward_backward"}});
  if (const double dropout = dropout_of(config); dropout != 0) cases.back()["dropout"] = dropout;
  return cases;
}

Json as_list(const Json& value) { return value.is_array() ? value : Json::array({value}); }

/// With those of `heads` that differ from the sweep's.
Json with_heads(Json item, const Json& heads, const Json& sweep) {
  for (const char* field : {"heads", "kv_heads", "head_dim", "value_dim", "sinks"}) {
    if (heads.value(field, Json()) != sweep.value(field, Json())) item[field] = heads.value(field, Json());
  }
  return item;
}

void add_self_attention(const ModelConfig& config, ModelKind kind, Json& sweep) {
  const std::vector<LayerKind> layers = layer_kinds_of(config, kind);
  const bool decoder = kind == ModelKind::decoder;
  const bool alike = std::ranges::count(layers, layers[0].heads, &LayerKind::heads) == std::ssize(layers);
  if (alike) sweep.update(layers[0].heads);
  if (decoder) sweep["causal"] = true;
  if (decoder && alike && config.flag({"is_encoder_decoder"}) != true) {
    Json windows = Json::array();
    for (const LayerKind& layer : layers) windows.push_back(layer.reach ? Json(*layer.reach) : Json());
    if (layers[0].reach) sweep["window_left"] = windows.size() == 1 ? windows[0] : windows;
    sweep["cases"] = cases_of(config, kind);
    return;
  }
  // Lists would multiply, so each kind of layer gets cases of its own.
  Json cases = Json::array();
  for (const Json& item : cases_of(config, kind)) {
    for (const auto& [heads, reach] : layers) {
      Json& added = cases.emplace_back(with_heads(item, heads, sweep));
      if (reach) added["window_left"] = *reach;
      if (reach && !decoder) added["window_right"] = *reach;
    }
  }
  sweep["cases"] = std::move(cases);
}

/// Servers decode from the latent itself: every head reads one key, whose first columns are the value.
void use_latent_cache(const ModelConfig& config, Json& sweep) {
  const auto rank = config.count({"kv_lora_rank"});
  if (!rank || config.find({"qk_nope_head_dim"}) == nullptr) return;
  const Json latent{{"kv_heads", 1},
                    {"head_dim", *rank + config.count({"qk_rope_head_dim"}, 0).value_or(0)},
                    {"value_dim", *rank},
                    {"shared_kv", true},
                    {"scale", sweep.value("scale", 1 / std::sqrt(sweep["head_dim"].get<double>()))}};
  for (Json& item : sweep["cases"])
    if (item["name"] == "decode") item.update(latent);
}

void add_chunks(const ModelConfig& config, Json& sweep) {
  const auto chunk = config.count({"attention_chunk_size"});
  const auto types = config.texts({"layer_types"});
  if (!chunk || (!types.empty() && std::ranges::count(types, "chunked_attention") == 0)) return;
  const bool has_full_layers = types.empty() || std::ranges::count(types, "full_attention") > 0;
  sweep["chunk_size"] = has_full_layers ? Json{*chunk, nullptr} : Json(*chunk);
}

void add_compressed_layers(const ModelConfig& config, Json& sweep, std::vector<std::string>& warnings) {
  const std::set<std::int64_t> rates = compression_rates_of(config);
  if (rates.empty()) return;
  const std::int64_t window = config.count({"sliding_window"}).value_or(1);
  for (const std::int64_t rate : rates) {
    for (const Json& usual : cases_of(config, ModelKind::decoder)) {
      const bool decodes = usual.contains("kv_len");
      for (const std::int64_t tokens : as_list(usual[decodes ? "kv_len" : "seq_len"])) {
        Json& item = sweep["cases"].emplace_back(usual);
        item.update({{"name", fmt::format("{} compressed {} to 1", usual["name"].get<std::string>(), rate)},
                     {"kv_len", (decodes ? std::min(window, tokens) : tokens) + tokens / rate},
                     {"causal", false},
                     {"window_left", nullptr}});
        if (!decodes) item.update({{"seq_len", tokens}, {"mask", "bool"}});
      }
    }
  }
  warnings.emplace_back(
      "the compressed layers' cases have every compressed key, under a seeded mask; the model picks among "
      "them");
}

/// For a sweep that has the decoder's self-attention, or in a detector the encoder's.
void add_other_side(const ModelConfig& config, ModelKind kind, Json& sweep,
                    std::vector<std::string>& warnings) {
  const bool has_fixed_input = config.find({"num_mel_bins"}) != nullptr;
  const std::int64_t longest =
      config.count({"max_source_positions", "max_position_embeddings"}).value_or(usual_input);
  const std::int64_t input = has_fixed_input ? longest : std::min(longest, usual_input);
  const auto add = [&](const Json& item, ModelKind side) {
    Json added = with_heads(item, heads_of(config, side), sweep);
    if (kind == ModelKind::decoder) added["causal"] = false;
    sweep["cases"].push_back(std::move(added));
  };
  if (kind == ModelKind::decoder) add({{"name", "encoder"}, {"seq_len", input}}, ModelKind::encoder);
  // T5 and its kin add a learnt bias for each distance, in all but the cross-attention.
  if (config.find({"d_kv"}) != nullptr && config.find({"relative_attention_num_buckets"}) != nullptr) {
    for (Json& item : sweep["cases"]) item["mask"] = "additive";
  }
  if (kind == ModelKind::decoder) {
    add({{"name", "cross prefill"}, {"seq_len", as_list(sweep["cases"][0]["seq_len"])[0]}, {"kv_len", input}},
        kind);
    add({{"name", "cross decode"}, {"batch", {1, 8}}, {"seq_len", 1}, {"kv_len", input}}, kind);
    return;
  }
  const std::int64_t queries = config.required_count({"num_queries"});
  add({{"name", "queries"}, {"seq_len", queries}}, ModelKind::decoder);
  add({{"name", "cross"}, {"seq_len", queries}, {"kv_len", input}}, ModelKind::decoder);
  warnings.emplace_back("the number of an image's tokens is not in the config, so usual lengths are assumed");
}

}  // namespace

void add_cases(const ModelConfig& config, ModelKind kind, Json& sweep, std::vector<std::string>& warnings) {
  add_self_attention(config, kind, sweep);
  if (kind == ModelKind::decoder) {
    use_latent_cache(config, sweep);
    add_chunks(config, sweep);
    add_compressed_layers(config, sweep, warnings);
  }
  if (config.flag({"is_encoder_decoder"}) == true &&
      (kind == ModelKind::decoder || config.find({"num_queries"}) != nullptr))
    add_other_side(config, kind, sweep, warnings);
}

}  // namespace sdpa
