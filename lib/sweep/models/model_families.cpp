#include "sweep/models/model_families.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace sdpa {
namespace {

using enum ModelKind;

// A config that is nested in another is saved without the values that equal its family's defaults.
constexpr ModelFamily families[] = {
    {"gemma paligemma", decoder, R"("num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256)"},
    {"gemma2 vaultgemma", decoder,
     R"("num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "sliding_window": 4096, "sliding_window_pattern": 2, "attn_logit_softcapping": 50)"},
    {"gemma3 gemma3_text", decoder,
     R"("num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "sliding_window": 4096, "sliding_window_pattern": 6)"},
    {"gemma3n gemma3n_text", decoder,
     R"("num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 256, "attention_multiplier": 1,
        "sliding_window": 512, "sliding_window_pattern": 5)"},
    {"gemma4 gemma4_text gemma4_unified gemma4_unified_text", decoder,
     R"("num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "attention_multiplier": 1,
        "sliding_window": 512, "sliding_window_pattern": 6, "global_head_dim": 512)"},
    {"llama", decoder, R"("num_attention_heads": 32, "hidden_size": 4096)"},
    {"llama4 llama4_text", decoder,
     R"("num_attention_heads": 40, "num_key_value_heads": 8, "head_dim": 128, "attention_chunk_size": 8192)"},
    {"mistral ministral", decoder,
     R"("num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "sliding_window": 4096)"},
    {"mixtral", decoder, R"("num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096)"},
    {"qwen2", decoder,
     R"("num_attention_heads": 32, "num_key_value_heads": 32, "hidden_size": 4096,
        "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28)"},
    {"qwen3", decoder,
     R"("num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128,
        "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28)"},
    {"cohere2", decoder,
     R"("num_attention_heads": 64, "hidden_size": 8192, "sliding_window": 4096, "sliding_window_pattern": 4)"},
    {"gpt_oss", decoder,
     R"("num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128,
        "sliding_window_pattern": 2, "sinks": true)"},
    {"deepseek_v2", decoder,
     R"("num_attention_heads": 32, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128)"},
    {"deepseek_v3", decoder,
     R"("num_attention_heads": 128, "num_key_value_heads": 128, "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64, "v_head_dim": 128)"},
    {"deepseek_v4 flint hy_v4 hy_v4_vl_text", decoder, R"("sinks": true)"},
    {"mimo_v2_flash", decoder, R"("swa_key_value_factor": 2, "add_swa_attention_sink_bias": true)"},
    {"zamba zamba2", decoder, R"("scaled_share_of_head": 0.5)"},
    {"falcon gpt_bigcode", decoder, R"("multi_query": true)"},
    {"bloom", decoder, R"("alibi": true)"},
    {"gpt_neo", decoder, R"("attention_multiplier": 1, "window_size": 256, "sliding_window_pattern": 2)"},
    {"t5 mt5 umt5 longt5 switch_transformers", decoder,
     R"("d_kv": 64, "attention_multiplier": 1, "dropout_rate": 0.1, "relative_attention_num_buckets": 32,
        "is_encoder_decoder": true)"},
    {"modernbert-decoder", decoder, R"("local_attention": 128, "global_attn_every_n_layers": 3)"},
    {"gpt2 gptj gpt_neox opt phi phi3 fuyu persimmon biogpt git", decoder, ""},
    {"whisper bart", decoder, R"("is_encoder_decoder": true)"},

    {"modernbert", encoder, R"("local_attention": 128, "global_attn_every_n_layers": 3)"},
    {"longformer", encoder, R"("attention_window": 512)"},
    {"wavlm", encoder, R"("num_buckets": 320)"},
    {"deit", encoder, R"("class_tokens": 2)"},
    {"siglip_vision_model", encoder, R"("class_tokens": 0)"},
    {"bert albert roberta xlm-roberta camembert distilbert deberta deberta-v2 mobilebert megatron-bert "
     "big_bird data2vec-text electra ernie esm layoutlm luke mpnet roformer tapas xmod siglip_text_model "
     "data2vec-audio hubert sew sew-d unispeech unispeech-sat wav2vec2 wav2vec2-bert wav2vec2-conformer "
     "vit dinov2 beit clip_vision_model",
     encoder, ""},
};

}  // namespace

const ModelFamily* find_model_family(std::string_view model_type) {
  const auto* const found = std::ranges::find_if(families, [&](const ModelFamily& family) {
    return std::ranges::count(split(family.types, ' '), model_type) > 0;
  });
  return found == std::end(families) ? nullptr : found;
}

}  // namespace sdpa
