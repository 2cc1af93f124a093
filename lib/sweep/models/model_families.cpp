#include "sweep/models/model_families.hpp"

#include <algorithm>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/resources.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

struct FixedInCode {
  std::string_view types;    ///< Separated by spaces.
  std::string_view members;  ///< Of a JSON object.
};

constexpr FixedInCode fixed_in_code[] = {
    {"gemma2 vaultgemma", R"("sliding_window_pattern": 2)"},
    {"gemma3_text", R"("sliding_window_pattern": 6)"},
    {"gemma3n_text", R"("attention_multiplier": 1, "sliding_window_pattern": 5)"},
    {"gemma4_text gemma4_unified_text",
     R"("attention_multiplier": 1, "sliding_window_pattern": 6, "global_head_dim": 512,
        "num_global_key_value_heads": null)"},
    {"cohere2", R"("sliding_window_pattern": 4)"},
    {"gpt_oss", R"("sliding_window_pattern": 2, "sinks": true)"},
    {"deepseek_v4", R"("sinks": true)"},
    {"falcon gpt_bigcode", R"("multi_query": true)"},
    {"bloom", R"("alibi": true, "n_embed": null)"},
    {"gpt_neo", R"("attention_multiplier": 1, "sliding_window_pattern": 2)"},
    {"t5 mt5 umt5 longt5 switch_transformers", R"("attention_multiplier": 1, "is_encoder_decoder": true)"},
    {"modernbert modernbert-decoder", R"("local_attention": 128, "global_attn_every_n_layers": 3)"},
    {"deit", R"("class_tokens": 2)"},
    {"siglip_vision_model", R"("class_tokens": 0)"},
};

const Json& checked_families() {
  static const Json table = [] {
    const auto path = resource_path("checked_families.json");
    if (!path) throw InputError("lib/sdpa-bench is missing beside this program; build or install it again");
    return parse_json(read_text_file(*path), "checked_families.json");
  }();
  return table;
}

bool has_word_of(const std::string& key, const char* list) {
  return std::ranges::any_of(checked_families().at(list), [&](const Json& word) {
    return key.find(word.get_ref<const std::string&>()) != std::string::npos;
  });
}

}  // namespace

ModelFamily model_family(const std::string& model_type) {
  ModelFamily family;
  if (const Json& families = checked_families().at("families"); families.contains(model_type)) {
    const Json& entry = families[model_type];
    family = {.is_checked = true,
              .kind = entry.at("kind") == "decoder" ? ModelKind::decoder : ModelKind::encoder,
              .defaults = entry.value("defaults", Json::object()),
              .needed_keys = entry.value("needs", std::vector<std::string>()),
              .text_model_type = entry.value("text_model_type", "")};
  }
  for (const auto& [types, members] : fixed_in_code) {
    if (std::ranges::count(split(types, ' '), model_type) > 0)
      family.defaults.update(Json::parse("{" + std::string(members) + "}"));
  }
  return family;
}

bool bears_on_attention(const std::string& key) {
  return is_never_ignored(key) || (has_word_of(key, "words_on_attention") && !has_word_of(key, "idle_words"));
}

bool is_never_ignored(const std::string& key) { return has_word_of(key, "never_ignored"); }

}  // namespace sdpa
