// The fields of a Hugging Face config.json, each of which goes by several names among the model families.
#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "core/encodings/json.hpp"
#include "sweep/models/model_families.hpp"

namespace sdpa {

/// Reads the text model of a multimodal config, and fills in its family's defaults. A name may be a path,
/// such as "rope_scaling/factor". A value of the wrong type is an InputError that names the field.
class ModelConfig {
 public:
  using Names = std::vector<std::string>;

  /// `root` must outlive it.
  explicit ModelConfig(const Json& root);

  /// As one layer sees it, with these fields in place of the model's.
  ModelConfig with(const Json& fields) const;

  /// Each gives the first that is there and not null.
  const Json* find(const Names& names) const;
  std::optional<std::int64_t> count(const Names& names, std::int64_t least = 1) const;
  std::optional<double> number(const Names& names) const;
  std::optional<bool> flag(const Names& names) const;
  std::int64_t required_count(const Names& names, std::string_view otherwise = "") const;
  /// One count or a list of them; empty if it is not there.
  std::vector<std::int64_t> counts(const std::string& name) const;

  /// From the outer config too, where a multimodal model keeps its name, classes and dtype.
  std::vector<std::string> texts(const Names& names) const;
  std::string text(const Names& names) const;

  /// Of the outer config.
  bool has_section(const char* name) const { return root_.contains(name) && root_[name].is_object(); }

  /// Null if it is not known.
  const ModelFamily* family() const { return family_; }
  /// Such as "text_config."; empty unless the fields are nested.
  const std::string& prefix() const { return prefix_; }
  /// The fields that nobody has asked for, less those that are null, false or zero.
  Names unread_fields() const;

 private:
  const Json& root_;
  Json own_;
  std::string prefix_;
  const ModelFamily* family_ = nullptr;
  mutable std::set<std::string> asked_;
};

}  // namespace sdpa
