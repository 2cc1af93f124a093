// The fields of a Hugging Face config.json, each of which goes by several names among the model families.
#pragma once

#include <memory>
#include <set>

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
  /// As if the config did not have these keys.
  ModelConfig without(const Names& names) const;

  /// Each gives the first that is there and not null, or else the first such default.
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

  /// Of the outer config. An empty one does not count.
  bool has_section(const char* name) const;

  const Json& root() const { return *root_; }
  /// The text model's fields, without defaults.
  const Json& given() const { return given_; }
  const ModelFamily& family() const { return *family_; }
  /// Such as "text_config."; empty unless the fields are nested.
  const std::string& prefix() const { return prefix_; }
  /// Of this object, or of one made from it.
  bool was_asked_for(const std::string& name) const { return asked_->contains(name); }

  /// The name that `find` goes by, or the first if none is there.
  const std::string& first_present(const Names& names) const;

 private:
  const Json* root_;
  Json given_;
  std::string prefix_;
  std::shared_ptr<const ModelFamily> family_;
  std::shared_ptr<std::set<std::string>> asked_ = std::make_shared<std::set<std::string>>();
};

}  // namespace sdpa
