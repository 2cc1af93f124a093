#include <algorithm>

#include "support/text.hpp"
#include "sweep/models/model_families.hpp"

namespace sdpa {
namespace {

/// From transformers 5.27.
constexpr std::string_view checked_families =
    "afmoe aimv2_vision_model albert apertus apertus1p5 apertus1p5_text arcee aria_text audioflamingo3 axk1 "
    "axk2 bailing_hybrid bart beam beit bert bert-generation big_bird bigbird_pegasus biogpt bitnet "
    "blenderbot blenderbot-small bloom camembert canine chinese_clip_vision_model clip_text_model "
    "clip_vision_model codegen cohere cohere2 cohere2_moe cosmos3_edge cosmos3_edge_text cosmos3_omni csm "
    "ctrl cwm data2vec-audio data2vec-text data2vec-vision deberta deberta-v2 deepseek_v2 deepseek_v3 "
    "deepseek_v32 deepseek_v4 deit diffllama dinov2 dinov2_with_registers dinov3_vit distilbert dory dpr "
    "dpt electra ergo ernie ernie4_5 ernie4_5_moe ernie4_5_vl_moe eurobert exaone exaone4 exaone4_5 "
    "exaone_moe falcon_h1 flaubert flava flex_olmo flint florence2 fsmt fuyu gemma gemma2 gemma3 "
    "gemma3_text gemma3n_text gemma4 gemma4_text gemma4_unified gemma4_unified_text git glm glm4 "
    "glm4_moe_lite glm_moe_dsa glm_ocr glm_ocr_text glmasr got_ocr2 gpt-sw3 gpt2 gpt_bigcode gpt_neo "
    "gpt_neox gpt_neox_japanese gpt_oss gptj gradium_phonon_tts granite granite_docling "
    "granite_docling_text granite_speech granite_speech_plus granite_swa granitemoe granitemoe_swa "
    "granitemoeshared gte helium higgs_audio_v2 hrm_text hubert hy_v3 hy_v4 hy_v4_vl hy_v4_vl_text "
    "hyperclovax hyperclovax_vision_v2 ibert idefics2 idefics3 idefics3_vision ijepa imagegpt internlm3 "
    "internvl iquestcoder jais2 jamba janus jina_embeddings_v3 kimi_k25 kimi_linear kolibri1 laguna "
    "lara_mini layoutlm lfm2 lfm3 lfm3_vl lighton_ocr llama llava llava_next llava_next_video "
    "llava_onevision llava_onevision1_5 luke m2m_100 marian markuplm mbart megatron-bert mellum mgp-str "
    "mimo_v2_flash minicpm3 minicpm5_moe minicpm_ocr minicpmv4_6 minicpmv4_7 minimax minimax_m2 "
    "minimax_m3_vl minimax_m3_vl_text ministral ministral3 mistral mistral3 mistral4 mistral_large4 "
    "mistral_large4_text mixtral mllama modernbert molmo2 molmo2_text molmo3 molmo3_text "
    "moss_transcribe_diarize mpt mt5 muse_glimmer muse_glimmer_text muse_spark muse_spark_text "
    "musicflamingo mvp nanochat nemo_speechlm nemotron_h nllb-moe nomic_bert nystromformer olmo olmo2 olmo3 "
    "olmo_hybrid olmoe omniasr openai-gpt opt ovis2 ovis2_5 paddleocr_vl paligemma param2moe pegasus "
    "pegasus_x persimmon phi phi3 phimoe pixio plbart pocket_tts qianfan_ocr qwen2 qwen2_5_omni_thinker "
    "qwen2_5_vl qwen2_5_vl_text qwen2_audio qwen2_moe qwen2_vl qwen2_vl_text qwen3 qwen3_5 qwen3_5_moe "
    "qwen3_5_moe_text qwen3_5_text qwen3_asr qwen3_moe qwen3_next qwen3_vl qwen3_vl_moe qwen3_vl_moe_text "
    "qwen3_vl_text qwen4 qwen4_moe qwen4_moe_text qwen4_text radio recurrent_gemma rembert roberta "
    "roberta-prelayernorm roc_bert roformer sarvam_mla sarvam_moe seamless_m4t seamless_m4t_v2 seed_oss sew "
    "smollm3 smolvlm smolvlm_vision solar_open splinter squeezebert stablelm starcoder2 switch_transformers "
    "t5 tapas ultrabert ultravbert umt5 unispeech unispeech-sat vaultgemma vibevoice vibevoice_asr "
    "video_llama_3 video_llava vipllava visual_bert vit vit_mae vit_msn vitdet voxtral wav2vec2 whisper "
    "xglm xlm xlm-roberta xlm-roberta-xl youtu zamba zamba2 zaya ";

}  // namespace

bool is_checked_family(std::string_view model_type) {
  return std::ranges::count(split(checked_families, ' '), model_type) > 0;
}

}  // namespace sdpa
