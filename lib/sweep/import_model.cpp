#include "sweep/import_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"

namespace sdpa {
namespace {

using Names = std::vector<std::string>;

/// A config's fields, each of which goes by several names among the model families.
class Config {
 public:
  explicit Config(const Json& root) : root_(root), own_(&root) {
    if (!root.is_object()) throw InputError("expected a model config, which is a JSON object");
    for (const char* nested : {"text_config", "llm_config", "language_config"}) {
      if (!root.contains(nested) || !root[nested].is_object()) continue;
      own_ = &root[nested];
      prefix_ = std::string(nested) + ".";
      break;
    }
  }

  /// The first that is there and not null.
  const Json* find(const Names& names) const {
    for (const std::string& name : names) {
      const Json::json_pointer pointer("/" + name);
      if (own_->contains(pointer) && !own_->at(pointer).is_null()) return &own_->at(pointer);
    }
    return nullptr;
  }

  std::optional<std::int64_t> count(const Names& names) const {
    return read(names, [](const FieldValue& value) { return as_integer(value, 1, INT32_MAX); });
  }
  std::optional<double> number(const Names& names) const { return read(names, as_finite_number); }
  std::optional<bool> flag(const Names& names) const { return read(names, as_boolean); }

  std::int64_t required_count(const Names& names, std::string_view otherwise = "") const {
    if (const auto value = count(names)) return *value;
    throw InputError(
        fmt::format("{}{} is missing (so are {}{}); a config may leave out its model's defaults: add it",
                    prefix_, names[0], join({names.begin() + 1, names.end()}, ", "), otherwise));
  }

  /// From the outer config too, where a multimodal model keeps its name and dtype.
  std::string text(const Names& names) const {
    for (const Json* level : {own_, &root_}) {
      for (const std::string& name : names) {
        const auto found = level->find(name);
        if (found != level->end() && found->is_string() && !found->get<std::string>().empty()) return *found;
      }
    }
    return "";
  }

  bool is_one_of(const Names& types) const {
    return std::ranges::find(types, text({"model_type"})) != types.end();
  }

 private:
  template <typename Reader>
  std::optional<std::invoke_result_t<Reader, FieldValue>> read(const Names& names,
                                                               const Reader& reader) const {
    for (const std::string& name : names) {
      try {
        if (const Json* value = find({name})) return reader(field_from_json(*value));
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}{}: {}", prefix_, name, error.what()));
      }
    }
    return std::nullopt;
  }

  const Json& root_;
  const Json* own_;
  std::string prefix_;
};

std::int64_t kv_heads_of(const Config& config, std::int64_t heads) {
  // The first Falcon models carry a count of KV heads that they do not use.
  if (config.flag({"multi_query"}) == true && config.flag({"new_decoder_architecture"}) != true) return 1;
  return config
      .count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num",
              "attn_config/kv_n_heads"})
      .value_or(heads);
}

void add_heads(const Config& config, Json& sweep) {
  const std::int64_t heads = config.required_count({"num_attention_heads", "n_head", "n_heads", "num_heads",
                                                    "decoder_attention_heads", "attention_heads"});
  sweep["heads"] = heads;
  sweep["kv_heads"] = kv_heads_of(config, heads);
  if (const auto unrotated = config.count({"qk_nope_head_dim"})) {
    sweep["head_dim"] = *unrotated + config.count({"qk_rope_head_dim"}).value_or(0);
  } else if (const auto size = config.count({"head_dim", "d_kv", "kv_channels", "attention_head_dim"})) {
    sweep["head_dim"] = *size;
  } else if (config.text({"model_type"}).starts_with("gemma")) {
    sweep["head_dim"] = 256;  // The family's default, which is not hidden_size / heads.
  } else {
    const std::int64_t hidden =
        config.required_count({"hidden_size", "n_embd", "n_embed", "d_model", "dim"}, " and head_dim");
    if (hidden % heads != 0) {
      throw InputError(fmt::format("head_dim is missing, and {} heads do not divide the hidden size of {}",
                                   heads, hidden));
    }
    sweep["head_dim"] = hidden / heads;
  }
  if (const auto size = config.count({"v_head_dim"})) sweep["value_dim"] = *size;
}

void add_score_options(const Config& config, Json& sweep) {
  if (const auto scalar = config.number({"query_pre_attn_scalar"})) sweep["scale"] = 1 / std::sqrt(*scalar);
  if (const auto multiplier = config.number({"attention_multiplier"})) sweep["scale"] = *multiplier;
  if (config.is_one_of({"t5", "mt5", "gpt_neo"})) sweep["scale"] = 1;
  if (const auto cap = config.number({"attn_logit_softcapping"})) sweep["softcap"] = *cap;
  if (config.flag({"alibi", "attn_config/alibi"}) == true || config.is_one_of({"bloom"}))
    sweep["alibi"] = true;
  if (config.is_one_of({"gpt_oss"})) sweep["sinks"] = true;
}

/// The window in keys, the query's own included, and whether other layers go without.
std::pair<std::optional<std::int64_t>, bool> window_of(const Config& config) {
  if (config.flag({"use_sliding_window"}) == false || config.number({"sliding_window"}) == 0) return {};
  const std::optional<std::int64_t> window = config.count({"sliding_window"});
  if (const Json* layers = config.find({"layer_types"}); layers != nullptr && layers->is_array()) {
    const auto sliding = std::ranges::count(*layers, Json("sliding_attention"));
    return {sliding > 0 ? window : std::nullopt, sliding < std::ssize(*layers)};
  }
  return {window, config.find({"sliding_window_pattern", "max_window_layers"}) != nullptr ||
                      config.is_one_of({"gemma2", "gemma3", "gemma3_text", "cohere2", "gpt_oss"})};
}

/// Absent for a model of text.
std::optional<std::int64_t> image_tokens(const Config& config) {
  if (config.find({"image_size"}) == nullptr || config.find({"patch_size"}) == nullptr) return std::nullopt;
  const std::int64_t side = *config.count({"image_size"}) / *config.count({"patch_size"});
  return side * side + 1;
}

bool is_encoder(const Config& config) {
  if (config.flag({"is_decoder"}) == true) return false;
  const std::string type = config.text({"model_type"});
  return type.find("bert") != std::string::npos || image_tokens(config) ||
         config.is_one_of({"electra", "mpnet", "esm", "wav2vec2", "siglip_text_model"});
}

void add_cases(const Config& config, Json& sweep) {
  const bool encoder = is_encoder(config);
  const std::int64_t longest =
      image_tokens(config).value_or(config
                                        .count({"max_position_embeddings", "n_positions", "n_ctx",
                                                "max_seq_len", "seq_length", "max_target_positions"})
                                        .value_or(INT32_MAX));
  const auto lengths = [&](std::int64_t shorter, std::int64_t longer) {
    return longest <= shorter ? Json(longest) : Json{shorter, std::min(longer, longest)};
  };
  const double dropout =
      config.number({"attention_dropout", "attention_probs_dropout_prob", "attn_pdrop"}).value_or(0);
  Json training{
      {"name", "training"}, {"seq_len", std::min<std::int64_t>(longest, 2048)}, {"pass", "forward_backward"}};
  if (dropout > 0) training["dropout"] = dropout;

  Json cases = Json::array({{{"name", "prefill"}, {"seq_len", lengths(512, 2048)}}});
  if (!encoder) {
    sweep["causal"] = true;
    cases.push_back({{"name", "decode"},
                     {"batch", {1, 8}},
                     {"seq_len", 1},
                     {"kv_len", lengths(1024, 8192)},
                     {"causal", false}});
  }
  cases.push_back(training);
  if (const auto [window, alternates] = window_of(config); window && !encoder) {
    sweep["window_left"] = alternates ? Json{*window - 1, nullptr} : Json(*window - 1);
  }
  sweep["cases"] = std::move(cases);
}

}  // namespace

Json sweep_for_model(const Json& root) {
  const Config config(root);
  const std::string name = config.text({"_name_or_path", "model_type"});
  const std::string dtype = config.text({"dtype", "torch_dtype"});
  Json sweep{{"title", name.empty() ? "A model's attention" : "The attention of " + name},
             {"dtype", dtype.empty() || dtype == "auto" ? "float32" : dtype}};
  add_heads(config, sweep);
  add_score_options(config, sweep);
  add_cases(config, sweep);
  return sweep;
}

}  // namespace sdpa
