#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <nlohmann/json.hpp>

#include "app/command.hpp"
#include "backends/plugins/python_command.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/spawn.hpp"
#include "sweep/models/import_model.hpp"
#include "sweep/models/sweep_text.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {
namespace {

/// The hub's own client knows the user's cache, token and mirror.
constexpr const char* print_hub_config = R"(
import sys
try:
    from huggingface_hub import hf_hub_download
    print(hf_hub_download(sys.argv[1], "config.json"))
except Exception as error:
    print("pip install huggingface_hub, or choose another interpreter with --python" if isinstance(error, ImportError)
          else " ".join(str(error).split())[:400], file=sys.stderr)
    sys.exit(1)
)";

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
  const CommandOutput found = output_of({python, "-c", print_hub_config, model});
  if (!found.text.empty()) return found.text;
  throw InputError(
      fmt::format("{} is no file or folder, and the Hugging Face hub did not give its config.json: {}",
                  in_quotes(model), printable(found.errors.substr(found.errors.rfind('\n') + 1))));
}

Exit import_model(const std::filesystem::path& path) {
  const Json config = parse_json(read_text_file(path, std::int64_t{16} << 20), path.string());
  try {
    std::vector<std::string> warnings;
    const std::string text = format_sweep(sweep_for_model(config, warnings));
    parse_sweep(text, "the sweep that it gives", ".");
    for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", printable(warning));
    fmt::print("{}", text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", printable(path.string()), error.what()));
  }
  return Exit::success;
}

Action define_import(Arguments& arguments) {
  auto path = std::make_shared<std::string>();
  auto python = std::make_shared<std::string>("python3");
  arguments.value("model", "CONFIG.json|FOLDER|HUB_NAME",
                  "A model's config.json, its folder, or its name on the Hugging Face hub",
                  [path](const std::string& value) { *path = value; });
  arguments.value("--python", "EXE", "Has huggingface_hub, to fetch by name (default: the python3 on PATH)",
                  [python](const std::string& value) { *python = find_python(value); });
  return [path, python] { return import_model(find_model_config(*path, *python)); };
}

const bool import_added =
    add_command({200, "import", "Print a sweep for a Hugging Face model config",
                 "  sdpa-bench import config.json > sweep.json\n"
                 "  sdpa-bench import gpt2 | sdpa-bench run - --filter decode --backends torch:auto,flash",
                 define_import});

}  // namespace
}  // namespace sdpa::app
