#include "sweep/models/model_config.hpp"

#include <fmt/format.h>

#include "support/errors.hpp"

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
  for (const std::string& name : names) {
    if (const Json* value = config.find({name})) return read_value(*value, config.prefix() + name, reader);
  }
  return std::nullopt;
}

auto count_from(std::int64_t least) {
  return [least](const FieldValue& value) { return as_integer(value, least, INT32_MAX); };
}

}  // namespace

ModelConfig::ModelConfig(const Json& root) : root_(root), own_(root) {
  if (!root.is_object()) throw InputError("expected a model config, which is a JSON object");
  for (const char* nested : {"text_config", "llm_config", "language_config"}) {
    if (!root.contains(nested) || !root[nested].is_object()) continue;
    own_ = root[nested];
    prefix_ = std::string(nested) + ".";
    break;
  }
  family_ = find_model_family(lowercase(text({"model_type"})));
  if (family_ == nullptr) return;
  // A null stays: it switches off what the default would switch on.
  const Json defaults = parse_json(fmt::format("{{{}}}", family_->defaults), "a family's defaults");
  for (const auto& [name, value] : defaults.items()) own_.emplace(name, Json(value));
}

ModelConfig ModelConfig::with(const Json& fields) const {
  ModelConfig layer = *this;
  layer.own_.update(fields);
  return layer;
}

const Json* ModelConfig::find(const Names& names) const {
  asked_.insert(names.begin(), names.end());
  for (const std::string& name : names) {
    const Json::json_pointer pointer("/" + name);
    if (own_.contains(pointer) && !own_.at(pointer).is_null()) return &own_.at(pointer);
  }
  return nullptr;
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
  for (const Json* level : {&own_, &root_}) {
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

ModelConfig::Names ModelConfig::unread_fields() const {
  Names names;
  for (const auto& [name, value] : own_.items()) {
    if (!asked_.contains(name) && !value.empty() && value != false && value != 0) names.push_back(name);
  }
  return names;
}

}  // namespace sdpa
