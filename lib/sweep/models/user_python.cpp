#include "sweep/models/user_python.hpp"

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/private_text.hpp"
#include "support/resources.hpp"
#include "support/scratch_folder.hpp"
#include "support/spawn.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

Json ask_python(const std::string& python, const char* question, const std::string& argument) {
  const auto script = resource_path("python/sdpa_import/__main__.py");
  if (!script) throw InputError("lib/sdpa-bench/python is missing beside this program");
  const std::string text = output_of({python, *script, question, argument}).text;
  // What the interpreter's start-up prints comes before it.
  Json answer = Json::parse(text.substr(text.rfind('\n') + 1), nullptr, false);
  if (!answer.is_object()) throw InputError("Python is missing, or ended without an answer");
  if (answer.contains("refusal")) throw InputError(printable(without_private_paths(answer["refusal"])));
  return answer;
}

ModelLayer layer_from_json(const Json& recorded) {
  const Json& role = recorded.at("role");
  ModelLayer layer{.fields = recorded.at("fields"), .dropout = recorded.value("dropout", 0.0)};
  if (role != "self") layer.role = role == "cross" ? LayerRole::cross : LayerRole::encoder;
  if (layer.fields.at("value_dim") == layer.fields.at("head_dim")) layer.fields.erase("value_dim");
  if (recorded.contains("latent")) layer.latent = {recorded["latent"].at(0), recorded["latent"].at(1)};
  if (recorded.contains("compression")) layer.compression = recorded["compression"].get<std::int64_t>();
  return layer;
}

}  // namespace

std::filesystem::path fetch_model_config(const std::string& name, const std::string& python) {
  return ask_python(python, "fetch", name).at("path").get<std::string>();
}

RecordedModel record_model(const Json& config, const std::string& python) {
  // As we have read it, since the file may be a pipe, or have comments.
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "config.json";
  replace_file(path, dump_json(config));
  const Json answer = ask_python(python, "record", path);
  RecordedModel model{.transformers_version = answer.at("version")};
  for (const Json& layer : answer.at("layers"))
    model.layers.emplace_back(layer_from_json(layer), layer.at("calls"));
  return model;
}

}  // namespace sdpa
