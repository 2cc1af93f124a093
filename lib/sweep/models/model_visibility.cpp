#include "sweep/models/model_visibility.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.hpp"

namespace sdpa {
namespace {

using enum ModelKind;

bool has_class(const ModelConfig& config, std::string_view endings) {
  return std::ranges::any_of(config.texts({"architectures"}), [&](const std::string& name) {
    return std::ranges::any_of(split(endings, ' '),
                               [&](const std::string& ending) { return name.ends_with(ending); });
  });
}

bool is_bidirectional(const ModelConfig& config) {
  const std::string scope = config.text({"use_bidirectional_attention"});
  config.find({"use_bidirectional_attention", "is_decoder", "is_causal", "causal"});  // All count as read.
  if (scope == "all" || scope == "vision") return scope == "all";
  return config.flag({"use_bidirectional_attention"}) == true;
}

/// Classes such as LlamaModel or BertForSequenceClassification do not tell.
std::optional<ModelKind> stated_kind(const ModelConfig& config) {
  if (is_bidirectional(config)) return encoder;
  if (const auto causal = config.flag({"is_causal", "causal"})) return *causal ? decoder : encoder;
  // A detector's decoder has a fixed set of queries, which all see each other.
  if (config.find({"num_queries"}) != nullptr && config.flag({"is_encoder_decoder"}) == true) return encoder;
  if (has_class(config, "ForCausalLM LMHeadModel ForConditionalGeneration")) return decoder;
  if (has_class(config,
                "ForMaskedLM EncoderModel VisionModel ForCTC ForAudioClassification ForImageClassification "
                "ForMaskedImageModeling")) {
    return encoder;
  }
  // Decoders too are saved with is_decoder false, so only true tells.
  if (config.flag({"is_decoder"}) == true || config.flag({"is_encoder_decoder"}) == true) return decoder;
  return std::nullopt;
}

/// How many keys a query sees to its left, and in an encoder to its right as well.
std::optional<std::int64_t> window_reach(const ModelConfig& config, ModelKind kind, std::int64_t layer) {
  const std::int64_t keys =
      config.count({"sliding_window", "sliding_window_size", "attention_window_size", "window_size"}, 0)
          .value_or(0);
  // These two give the width of both sides together.
  for (const char* name : {"local_attention", "attention_window"}) {
    if (const std::vector<std::int64_t> widths = config.counts(name); !widths.empty()) {
      const std::int64_t side = widths[layer % std::ssize(widths)] / 2;
      return kind == encoder ? side : std::max<std::int64_t>(side - 1, 0);
    }
  }
  if (keys == 0) return std::nullopt;
  // A decoder's window counts the query's own key. An encoder's is one side, but both in Gemma 3 and 4.
  if (kind == decoder) return keys - 1;
  const std::string type = config.text({"model_type"});
  return type.starts_with("gemma3") || type.starts_with("gemma4") ? keys / 2 : keys;
}

/// In the words of layer_types. It asks for every key, so that those which another overrides count as read.
std::string type_of_layer(const ModelConfig& config, std::int64_t layer) {
  const auto ends_period = config.count({"_sliding_window_pattern", "sliding_window_pattern"});
  const auto starts_period = config.count({"global_attn_every_n_layers"});
  const auto first_windowed = config.count({"max_window_layers"}, 0);
  const bool has_chunks = config.count({"attention_chunk_size"}).has_value();
  const auto full_if = [](bool is_full) { return is_full ? "full_attention" : "sliding_attention"; };
  if (const Json* const listed = item_for_layer(config, {"layer_types", "attention_layers"}, layer)) {
    config.find({"full_attention_interval", "attention_types"});
    if (*listed == "local" || *listed == "global") return full_if(*listed == "global");
    return listed->is_string() ? listed->get<std::string>() : dump_json(*listed);
  }
  if (const Json* const mark = item_for_layer(config, {"hybrid_layer_pattern"}, layer))
    return full_if(*mark == 0);
  if (has_chunks) {
    const Json* const is_rotated = item_for_layer(config, {"no_rope_layers"}, layer);
    const auto period = config.count({"no_rope_layer_interval"}).value_or(4);
    const bool is_full = is_rotated != nullptr ? *is_rotated == 0 : (layer + 1) % period == 0;
    return is_full ? "full_attention" : "chunked_attention";
  }
  if (ends_period) return full_if((layer + 1) % *ends_period == 0);
  if (starts_period) return full_if(layer % *starts_period == 0);
  return full_if(layer < first_windowed.value_or(0));
}

}  // namespace

const Json* item_for_layer(const ModelConfig& config, const ModelConfig::Names& names, std::int64_t layer) {
  const Json* const list = config.find(names);
  if (list == nullptr || !list->is_array() || list->empty()) return nullptr;
  return &list->at(static_cast<std::size_t>(layer) % list->size());
}

ModelKind kind_of(const ModelConfig& config, Doubts& doubts) {
  const auto stated = stated_kind(config);
  const auto usual = config.family().kind;
  const bool is_half = config.flag({"is_encoder_decoder"}) == true && has_class(config, "ForCausalLM");
  if (usual && (is_half || stated.value_or(*usual) != *usual) && !has_class(config, "EncoderModel"))
    doubts.insert("its class or options make it another kind of model than its family's usual one");
  if (stated || usual) return stated ? *stated : *usual;
  const bool like_encoder =
      config.text({"model_type"}).find("bert") != std::string::npos ||
      config.find({"attention_probs_dropout_prob", "patch_size", "conv_stride"}) != nullptr;
  doubts.insert(fmt::format(
      R"(neither architectures nor model_type tells whether the model is causal, so {} is assumed; if that is wrong, add "is_causal": {}{})",
      like_encoder ? "an encoder" : "a causal decoder", like_encoder,
      config.prefix().empty() ? "" : " to " + config.prefix().substr(0, config.prefix().size() - 1)));
  return like_encoder ? encoder : decoder;
}

std::optional<Json> visibility_of(const ModelConfig& config, ModelKind kind, std::int64_t layer,
                                  Doubts& doubts) {
  const std::string type = type_of_layer(config, layer);
  const auto reach = window_reach(config, kind, layer);
  const bool has_window = config.flag({"use_sliding_window"}) != false && reach;
  if (type == "linear_attention" || type == "mamba" || type == "conv") return std::nullopt;
  Json fields = Json::object();
  if (kind == decoder) fields["causal"] = true;
  if (type == "chunked_attention") {
    fields["chunk_size"] = config.required_count({"attention_chunk_size"});
  } else if (type != "full_attention" && type != "attention") {
    if (type != "sliding_attention")
      doubts.insert(fmt::format("layers of type {} are not known", in_quotes(type)));
    if (has_window) fields["window_left"] = *reach;
    if (has_window && kind == encoder) fields["window_right"] = *reach;
  }
  return fields;
}

}  // namespace sdpa
