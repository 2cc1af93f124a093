#include "sweep/models/import_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/errors.hpp"
#include "support/text.hpp"
#include "sweep/models/model_cases.hpp"
#include "sweep/models/model_layers.hpp"
#include "sweep/models/model_visibility.hpp"

namespace sdpa {
namespace {

using Warnings = std::vector<std::string>;

constexpr const char* capture_advice =
    "`sdpa-bench capture --out DIR -- python PROGRAM` records the calls that the model really makes";

void warn_of_assumed_heads(const ModelConfig& config, const Json& sweep, Warnings& warnings) {
  // Only a nested config is saved without its defaults.
  if (config.prefix().empty() || config.family() != nullptr) return;
  const auto warn = [&](const char* field, const Json& assumed) {
    warnings.push_back(fmt::format("{}{} is missing and this model's default is not known, so {} is assumed",
                                   config.prefix(), field, dump_json(assumed)));
  };
  if (!stated_kv_heads(config)) warn("num_key_value_heads", sweep["kv_heads"]);
  if (!stated_head_dim(config)) warn("head_dim", sweep["head_dim"]);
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
  if (const auto share = config.number({"scaled_share_of_head"})) return 1 / std::sqrt(*share * head_dim);
  if (const auto scalar = config.number({"query_pre_attn_scalar"})) {
    if (*scalar > 0) return 1 / std::sqrt(*scalar);
    throw InputError(
        fmt::format("{}query_pre_attn_scalar: got {}, expected a positive number", config.prefix(), *scalar));
  }
  const auto temperature = yarn_temperature(config);
  return temperature ? std::optional(*temperature / std::sqrt(head_dim)) : std::nullopt;
}

void add_score_options(const ModelConfig& config, Json& sweep) {
  if (const auto scale = scale_of(config, sweep["head_dim"].get<double>())) sweep["scale"] = *scale;
  if (const auto cap = config.number({"attn_logit_softcapping"})) sweep["softcap"] = *cap;
  if (config.flag({"alibi", "attn_config/alibi"}) == true ||
      config.text({"position_embedding_type"}) == "alibi")
    sweep["alibi"] = true;
}

/// Call it last: it goes by what has not been read.
void warn_of_unused(const ModelConfig& config, Warnings& warnings) {
  const std::vector<std::string> signs = split(
      "window relative rel_pos num_buckets alibi attention_chunk attention_sink local_radius "
      "num_random_blocks sparse_attention index_topk scale_attn cross_attention swa_",
      ' ');
  std::vector<std::string> unused = config.unread_fields();
  std::erase_if(unused, [&](const std::string& name) {
    return std::ranges::none_of(signs,
                                [&](const auto& sign) { return name.find(sign) != std::string::npos; });
  });
  if (config.text({"position_embedding_type"}).starts_with("relative"))
    unused.emplace_back("position_embedding_type");
  if (!unused.empty())
    warnings.push_back("the cases leave out what these do to the model's attention: " + join(unused, ", "));
}

void refuse_several_models(const Json& root, const ModelConfig& config) {
  if (root.contains("_diffusers_version") || root.contains("_class_name"))
    throw InputError(
        "a diffusion model's attention depends on its blocks and on the image's size, which its config does "
        "not tell");
  if (config.has_section("encoder") && config.has_section("decoder"))
    throw InputError(R"(it joins two models, under "encoder" and "decoder", and import reads one)");
}

void warn_of_the_unknown(const ModelConfig& config, Warnings& warnings) {
  if (const std::string type = lowercase(config.text({"model_type"})); !is_checked_family(type)) {
    warnings.push_back(fmt::format(
        "import has not been held to the real calls of {}, whose code may do what its config does not say",
        type.empty() ? "this model" : in_quotes(type)));
  }
  if (config.has_section("vision_config") || config.has_section("audio_config"))
    warnings.emplace_back("the cases are the text model's, and leave out the image or audio encoder");
}

Json read_model(const Json& root, Warnings& warnings) {
  const ModelConfig config(root);
  refuse_several_models(root, config);
  const std::string name = config.text({"_name_or_path", "model_type"});
  const std::string dtype = config.text({"dtype", "torch_dtype"});
  const bool has_dtype = !dtype.empty() && dtype != "auto";
  Json sweep{{"title", name.empty() ? "A model's attention" : "The attention of " + name},
             {"dtype", has_dtype ? dtype : "float32"}};
  const ModelKind kind = kind_of(config, warnings);
  sweep.update(heads_of(config, kind));
  warn_of_assumed_heads(config, sweep, warnings);
  add_score_options(config, sweep);
  add_cases(config, kind, sweep, warnings);
  warn_of_unused(config, warnings);
  warn_of_the_unknown(config, warnings);
  if (!warnings.empty()) warnings.emplace_back(capture_advice);
  if (!has_dtype)
    warnings.emplace_back(
        "the config names no dtype, so the cases have float32; `run --dtype bf16` overrides it");
  return sweep;
}

}  // namespace

Json sweep_for_model(const Json& root, std::vector<std::string>& warnings) {
  try {
    return read_model(root, warnings);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}\n{}", error.what(), capture_advice));
  }
}

}  // namespace sdpa
