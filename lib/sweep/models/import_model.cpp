#include "sweep/models/import_model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/errors.hpp"
#include "support/text.hpp"
#include "sweep/models/cache_dtype.hpp"
#include "sweep/models/config_doubts.hpp"
#include "sweep/models/model_cases.hpp"
#include "sweep/models/model_files.hpp"
#include "sweep/models/sweep_text.hpp"
#include "sweep/models/user_python.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa {
namespace {

constexpr const char* capture_advice =
    "`sdpa-bench capture --out DIR -- python PROGRAM` records the calls that the model really makes";

/// How the layers became known, or why they did not.
struct ModelReading {
  ModelLayers layers;
  std::string description;
  std::string refusal_of_transformers;
  Doubts doubts;
  bool can_be_guessed = true;
};

void try_to_record(const ModelConfig& config, const std::string& python, ModelReading& reading) {
  try {
    RecordedModel model = record_model(config.root(), python);
    reading.layers = std::move(model.layers);
    reading.description =
        fmt::format("Recorded from transformers {}, without weights.", model.transformers_version);
  } catch (const InputError& error) {
    reading.refusal_of_transformers = error.what();
  }
}

void try_to_read(const ModelConfig& config, ModelReading& reading) {
  try {
    reading.layers = read_layers(config, reading.doubts);
    doubt_the_unknown(config, reading.layers, reading.doubts);
    reading.description = reading.doubts.empty() ? "Read from the config." : "Guessed from the config.";
  } catch (const InputError& error) {
    reading.doubts = {error.what()};
    reading.can_be_guessed = false;
  }
}

[[noreturn]] void refuse_model(const ModelReading& reading) {
  std::string text = "cannot tell this model's attention for certain";
  const bool has_asked = !reading.refusal_of_transformers.empty();
  if (has_asked) text += "\n  with transformers: " + reading.refusal_of_transformers;
  for (const std::string& doubt : reading.doubts) text += "\n  from the config: " + printable(doubt);
  text += "\nWays on:";
  if (has_asked)
    text += "\n  --python EXE names a Python with PyTorch and a transformers that knows the model";
  text += fmt::format("\n  {}", capture_advice);
  if (reading.can_be_guessed) text += "\n  --guess reads the config all the same, and its cases may be wrong";
  throw InputError(text);
}

/// A config that was saved from a folder has that folder's path for its name.
std::string title_of(const ModelConfig& config) {
  std::string name = config.text({"_name_or_path"});
  if (name.empty() || name.find_first_of("/~.") == 0 || name.find_first_of("\\:") != std::string::npos ||
      std::ranges::count(name, '/') > 1)
    name = config.text({"model_type"});
  return name.empty() ? "A model's attention" : "The attention of " + name;
}

std::vector<std::string> warnings_of(const ModelConfig& config, const ModelReading& reading) {
  std::vector<std::string> warnings(reading.doubts.begin(), reading.doubts.end());
  if (!warnings.empty()) warnings.emplace_back(capture_advice);
  if (config.has_section("vision_config") || config.has_section("audio_config"))
    warnings.emplace_back("the cases are the text model's, and leave out the image or audio encoder");
  if (stated_dtype(config).empty())
    warnings.emplace_back(
        "the config names no dtype, so the cases have float32; `run --dtype bf16` overrides it");
  return warnings;
}

ImportedModel import_files(const ModelFiles& files, const ImportRequest& request) {
  const ModelConfig config(files.config);
  ModelReading reading;
  const std::string cache_dtype = cache_dtype_of(config, files.quantization, reading.doubts);
  doubt_the_prompt(config, reading.doubts);
  refuse_too_many_layers(config);
  if (!request.guesses && reading.doubts.empty()) try_to_record(config, request.python, reading);
  if (reading.layers.empty()) try_to_read(config, reading);
  if (!reading.can_be_guessed || (!reading.doubts.empty() && !request.guesses)) refuse_model(reading);

  Json sweep{{"title", title_of(config)},
             {"description", reading.description},
             {"backends", {"torch:auto", "flash", "efficient"}}};
  sweep.update(model_cases(reading.layers, config, cache_dtype));
  ImportedModel imported{format_sweep(sweep), warnings_of(config, reading)};
  parse_sweep(imported.sweep, "the sweep that it gives", ".");
  return imported;
}

}  // namespace

ImportedModel import_model(const ImportRequest& request) {
  const ModelFiles files = read_model_files(request.model, request.python);
  try {
    return import_files(files, request);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", printable(request.model), error.what()));
  }
}

}  // namespace sdpa
