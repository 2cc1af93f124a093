#include "sweep/models/model_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/errors.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

auto read_value(const Json& value, const std::string& place, const auto& reader) {
  try {
    return reader(field_from_json(value));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", place, error.what()));
  }
}

template <typename Reader>
std::optional<std::invoke_result_t<Reader, FieldValue>> read_first(const ModelConfig& config,
                                                                   const ModelConfig::Names& names,
                                                                   const Reader& reader) {
  const Json* const value = config.find(names);
  if (value == nullptr) return std::nullopt;
  return read_value(*value, config.prefix() + config.first_present(names), reader);
}

const Json* value_at(const Json& object, const std::string& name) {
  const Json::json_pointer pointer("/" + name);
  return object.contains(pointer) && !object.at(pointer).is_null() ? &object.at(pointer) : nullptr;
}

auto count_from(std::int64_t least) {
  return [least](const FieldValue& value) { return as_integer(value, least, INT32_MAX); };
}

}  // namespace

ModelConfig::ModelConfig(const Json& root) : root_(&root), given_(root) {
  if (!root.is_object()) throw InputError("expected a model config, which is a JSON object");
  const std::string text_model_type = model_family(lowercase(text({"model_type"}))).text_model_type;
  for (const char* nested : {"text_config", "llm_config", "language_config"}) {
    if (!root.contains(nested) || !root[nested].is_object()) continue;
    given_ = root[nested];
    prefix_ = std::string(nested) + ".";
    if (!text_model_type.empty()) given_.emplace("model_type", text_model_type);
    break;
  }
  // These were first published with the text model's keys at the top.
  const bool is_flat = prefix_.empty() && root.contains("num_attention_heads");
  if (is_flat && (text_model_type == "qwen2_vl_text" || text_model_type == "qwen2_5_vl_text"))
    given_["model_type"] = text_model_type;
  family_ = std::make_shared<ModelFamily>(model_family(lowercase(text({"model_type"}))));
}

ModelConfig ModelConfig::with(const Json& fields) const {
  ModelConfig layer = *this;
  layer.given_.update(fields);
  return layer;
}

ModelConfig ModelConfig::without(const Names& names) const {
  ModelConfig rest = *this;
  for (const std::string& name : names) rest.given_.erase(name);
  return rest;
}

const std::string& ModelConfig::first_present(const Names& names) const {
  auto found =
      std::ranges::find_if(names, [&](const auto& name) { return value_at(given_, name) != nullptr; });
  if (found != names.end()) return *found;
  // A null that is given switches off what the default would switch on.
  found = std::ranges::find_if(names, [&](const auto& name) {
    return !given_.contains(name) && value_at(family_->defaults, name) != nullptr;
  });
  return found != names.end() ? *found : names.front();
}

const Json* ModelConfig::find(const Names& names) const {
  asked_->insert(names.begin(), names.end());
  const std::string& name = first_present(names);
  return value_at(given_.contains(name.substr(0, name.find('/'))) ? given_ : family_->defaults, name);
}

std::optional<std::int64_t> ModelConfig::count(const Names& names, std::int64_t least) const {
  return read_first(*this, names, count_from(least));
}

std::optional<double> ModelConfig::number(const Names& names) const {
  return read_first(*this, names, as_finite_number);
}

std::optional<bool> ModelConfig::flag(const Names& names) const {
  return read_first(*this, names, as_boolean);
}

std::int64_t ModelConfig::required_count(const Names& names, std::string_view otherwise) const {
  if (const auto value = count(names)) return *value;
  throw InputError(
      fmt::format("{}{} is missing (so are {}{}); a config may leave out its model's defaults: add it",
                  prefix_, names[0], join({names.begin() + 1, names.end()}, ", "), otherwise));
}

std::vector<std::int64_t> ModelConfig::counts(const std::string& name) const {
  std::vector<std::int64_t> values;
  if (const Json* found = find({name})) {
    for (const Json& value : found->is_array() ? *found : Json::array({*found}))
      values.push_back(read_value(value, prefix_ + name, count_from(1)));
  }
  return values;
}

std::vector<std::string> ModelConfig::texts(const Names& names) const {
  std::vector<std::string> values;
  for (const Json* level : {&given_, root_}) {
    for (const std::string& name : names) {
      if (!level->contains(name)) continue;
      // A single value iterates as a list of one.
      for (const Json& value : level->at(name)) {
        if (value.is_string()) values.emplace_back(trim(value.get_ref<const std::string&>()));
      }
    }
  }
  std::erase(values, "");
  return values;
}

std::string ModelConfig::text(const Names& names) const {
  const std::vector<std::string> values = texts(names);
  return values.empty() ? "" : values[0];
}

bool ModelConfig::has_section(const char* name) const {
  return root_->contains(name) && root_->at(name).is_object() && !root_->at(name).empty();
}

}  // namespace sdpa
