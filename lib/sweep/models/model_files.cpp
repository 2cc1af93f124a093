#include "sweep/models/model_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "sweep/models/user_python.hpp"

namespace sdpa {
namespace {

/// Such as gpt2 or google-t5/t5-small.
bool could_be_hub_name(const std::string& word) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("-_./", letter) != nullptr;
  };
  return !word.empty() && std::isalnum(static_cast<unsigned char>(word[0])) != 0 &&
         std::ranges::all_of(word, fits) && std::ranges::count(word, '/') <= 1 && !word.ends_with('/') &&
         !lowercase(word).ends_with(".json");
}

std::filesystem::path find_model_config(const std::string& model, const std::string& python) {
  std::error_code ignored;
  if (std::filesystem::is_directory(model, ignored)) {
    const std::filesystem::path folder = model;
    if (!exists(folder / "config.json", ignored) && exists(folder / "model_index.json", ignored)) {
      throw InputError(fmt::format("{} is a pipeline of several models; run it under `sdpa-bench capture`",
                                   printable(model)));
    }
    return folder / "config.json";
  }
  if (std::filesystem::exists(model, ignored) || !could_be_hub_name(model)) return model;
  try {
    return fetch_model_config(model, python);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{} is no file or folder, and the Hugging Face hub did not give its config.json: {}",
                    in_quotes(model), error.what()));
  }
}

void refuse_weights(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) return;  // A pipe can be read only once.
  std::string start(9, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  // Its header is JSON, after a length of eight bytes.
  const bool is_safetensors = start.ends_with(std::string_view("\0\0\0\0{", 5));
  if (!is_safetensors && !start.starts_with("GGUF")) return;
  throw InputError(
      fmt::format("{} is a {} file, and import reads a config.json: give that of the model that it was made "
                  "from, or the model's name on the Hugging Face hub",
                  printable(path.string()), is_safetensors ? "safetensors" : "GGUF"));
}

Json read_config_file(const std::filesystem::path& path) {
  refuse_weights(path);
  return parse_json(read_text_file(path, std::int64_t{16} << 20), path.string());
}

}  // namespace

ModelFiles read_model_files(const std::string& model, const std::string& python) {
  const std::filesystem::path path = find_model_config(model, python);
  const std::filesystem::path beside = path.parent_path() / "hf_quant_config.json";
  std::error_code ignored;
  const bool is_quantised = path.filename() == "config.json" && exists(beside, ignored);
  return {.config = read_config_file(path), .quantization = is_quantised ? read_config_file(beside) : Json()};
}

}  // namespace sdpa
