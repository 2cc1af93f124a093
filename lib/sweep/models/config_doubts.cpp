#include "sweep/models/config_doubts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/errors.hpp"
#include "support/text.hpp"
#include "sweep/models/model_cases.hpp"

namespace sdpa {
namespace {

bool is_switched_on(const Json& value) { return !value.empty() && value != false && value != 0; }

std::string outer_type(const ModelConfig& config) {
  const Json type = config.root().value("model_type", Json());
  return type.is_string() ? lowercase(trim(type.get_ref<const std::string&>())) : "";
}

void doubt_the_family(const ModelConfig& config, Doubts& doubts) {
  const auto doubt = [&](const std::string& type) {
    doubts.insert(fmt::format(
        "import has not been held to the real calls of {}, whose code may do what its config does not say",
        type.empty() ? "this model" : in_quotes(type)));
  };
  const ModelFamily& family = config.family();
  if (!family.is_checked || !family.text_model_type.empty()) doubt(config.text({"model_type"}));
  if (!config.prefix().empty() && model_family(outer_type(config)).text_model_type.empty())
    doubt(outer_type(config));
  const bool has_no_window =
      family.defaults.contains("use_sliding_window") && config.flag({"use_sliding_window"}) == false;
  for (const std::string& key : family.needed_keys) {
    if (config.find({key}) == nullptr && !(key == "layer_types" && has_no_window))
      doubts.insert(fmt::format("{}{} is missing, and its default is not known", config.prefix(), key));
  }
}

bool limits_the_lengths(const std::string& key) {
  return std::ranges::count(context_length_names(), key) > 0 || key == "max_source_positions" ||
         key == "max_target_positions";
}

/// The survey has seen what a family's own keys do at their defaults, and nothing else.
ModelConfig::Names ignored_keys(const ModelConfig& config) {
  const Json& defaults = config.family().defaults;
  Json all = defaults;
  all.update(config.given());
  ModelConfig::Names keys;
  for (const auto& [key, value] : all.items()) {
    if (config.was_asked_for(key) || !bears_on_attention(key) || limits_the_lengths(key)) continue;
    const Json usual = is_never_ignored(key) ? Json() : defaults.value(key, Json());
    if (value != usual && (is_switched_on(value) || is_switched_on(usual))) keys.push_back(key);
  }
  return keys;
}

/// Keys that change our reading, though the family's code does not know them.
ModelConfig::Names foreign_keys(const ModelConfig& config, const ModelLayers& layers) {
  ModelConfig::Names keys;
  for (const auto& [key, value] : config.given().items()) {
    if (config.was_asked_for(key) && bears_on_attention(key) && !config.family().defaults.contains(key))
      keys.push_back(key);
  }
  const auto matter = [&](const ModelConfig::Names& some) {
    try {
      Doubts ignored;
      return read_layers(config.without(some), ignored) != layers;
    } catch (const InputError&) {
      return true;
    }
  };
  if (keys.empty() || !matter(keys)) return {};
  ModelConfig::Names alone = keys;
  std::erase_if(alone, [&](const std::string& key) { return !matter({key}); });
  return alone.empty() ? keys : alone;
}

std::string letters_and_digits(const std::string& name) {
  std::string kept = lowercase(name);
  std::erase_if(kept, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return kept;
}

/// A class such as LlamaBidirectionalModel changes its family's attention in code that the config only names.
void doubt_the_class(const ModelConfig& config, Doubts& doubts) {
  const std::string type = letters_and_digits(outer_type(config));
  const bool has_own_code =
      dump_json(config.root().value("auto_map", Json())).find("AutoModel") != std::string::npos;
  for (const Json& name : config.root().value("architectures", Json())) {
    const std::string own = name.is_string() ? letters_and_digits(name.get<std::string>()) : "";
    const auto is_usual = [&](const char* ending) { return own.starts_with(type + ending); };
    if (std::ranges::any_of(std::array{"for", "model", "lmhead", "withlmhead", "encodermodel", "mtmodel"},
                            is_usual))
      continue;
    if (has_own_code || own.starts_with(type))
      doubts.insert(fmt::format("the class {} may be the repository's own code, which import never runs",
                                dump_json(name)));
  }
}

}  // namespace

void doubt_the_unknown(const ModelConfig& config, const ModelLayers& layers, Doubts& doubts) {
  doubt_the_family(config, doubts);
  if (config.family().is_checked) doubt_the_class(config, doubts);
  if (const auto keys = ignored_keys(config); !keys.empty())
    doubts.insert("the cases leave out what these may do to the model's attention: " + join(keys, ", "));
  if (const auto keys = config.family().is_checked ? foreign_keys(config, layers) : ModelConfig::Names();
      !keys.empty())
    doubts.insert("the cases follow these, which the family's code may ignore: " + join(keys, ", "));
}

void doubt_the_prompt(const ModelConfig& config, Doubts& doubts) {
  if (outer_type(config) == "paligemma")
    doubts.insert("PaliGemma sees its image and prompt in both directions; give their length as prefix_len");
}

}  // namespace sdpa
