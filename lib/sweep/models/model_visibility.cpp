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

std::set<std::int64_t> window_reaches(const ModelConfig& config, ModelKind kind) {
  const std::int64_t keys =
      config.count({"sliding_window", "sliding_window_size", "attention_window_size", "window_size"}, 0)
          .value_or(0);
  std::set<std::int64_t> reaches;
  // These two give the width of both sides together.
  for (const char* name : {"local_attention", "attention_window"}) {
    for (const std::int64_t width : config.counts(name))
      reaches.insert(kind == encoder ? width / 2 : std::max<std::int64_t>(width / 2 - 1, 0));
  }
  if (!reaches.empty() || keys == 0) return reaches;
  // A decoder's window counts the query's own key. An encoder's is one side, but both in Gemma 3 and 4.
  if (kind == decoder) return {keys - 1};
  const std::string type = config.text({"model_type"});
  return {type.starts_with("gemma3") || type.starts_with("gemma4") ? keys / 2 : keys};
}

struct Layers {
  bool windowed;
  bool full;
};

Layers layers_of(const ModelConfig& config) {
  const bool switched_off = config.flag({"use_sliding_window"}) == false;
  const Json* const period =
      config.find({"_sliding_window_pattern", "sliding_window_pattern", "global_attn_every_n_layers"});
  const auto first_windowed = config.count({"max_window_layers"}, 0);
  if (switched_off) return {false, true};
  if (config.find({"compress_rates", "compress_ratios"}) != nullptr) return {true, false};
  if (const Json* const pattern = config.find({"hybrid_layer_pattern"});
      pattern != nullptr && pattern->is_array())
    return {std::ranges::count(*pattern, Json(1)) > 0, std::ranges::count(*pattern, Json(0)) > 0};
  if (const auto types = config.texts({"layer_types", "attention_layers"}); !types.empty()) {
    const auto has = [&](const char* type) { return std::ranges::count(types, type) > 0; };
    return {has("sliding_attention") || has("local"), has("full_attention") || has("global")};
  }
  if (period != nullptr) return {*period != 1, true};
  if (!first_windowed) return {true, false};
  return {*first_windowed < config.count({"num_hidden_layers"}).value_or(INT32_MAX), *first_windowed > 0};
}

}  // namespace

ModelKind kind_of(const ModelConfig& config, std::vector<std::string>& warnings) {
  if (std::ranges::count(config.texts({"model_type"}), "paligemma") > 0) {
    warnings.emplace_back(
        "PaliGemma sees its image and prompt in both directions; the cases are causal, so give their length "
        "as prefix_len");
    return decoder;
  }
  if (const auto kind = stated_kind(config)) return *kind;
  if (config.family() != nullptr) return config.family()->kind;
  const bool like_encoder = config.text({"model_type"}).find("bert") != std::string::npos ||
                            config.find({"attention_probs_dropout_prob", "patch_size"}) != nullptr;
  if (is_checked_family(lowercase(config.text({"model_type"})))) return like_encoder ? encoder : decoder;
  warnings.push_back(fmt::format(
      R"(neither architectures nor model_type tells whether the model is causal, so {} is assumed; if that is wrong, add "is_causal": {}{})",
      like_encoder ? "an encoder" : "a causal decoder", like_encoder,
      config.prefix().empty() ? "" : " to " + config.prefix().substr(0, config.prefix().size() - 1)));
  return like_encoder ? encoder : decoder;
}

std::vector<std::optional<std::int64_t>> reaches_of(const ModelConfig& config, ModelKind kind) {
  const std::set<std::int64_t> windows = window_reaches(config, kind);
  const Layers layers = layers_of(config);
  std::vector<std::optional<std::int64_t>> reaches;
  if (layers.windowed) reaches.assign(windows.begin(), windows.end());
  if (layers.full || reaches.empty()) reaches.emplace_back();
  return reaches;
}

}  // namespace sdpa
