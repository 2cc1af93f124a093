#include <fmt/format.h>

#include "app/command.hpp"
#include "backends/plugins/python_command.hpp"
#include "sweep/models/import_model.hpp"

namespace sdpa::app {
namespace {

Exit print_imported_sweep(const ImportRequest& request) {
  const ImportedModel imported = import_model(request);
  for (const std::string& warning : imported.warnings)
    fmt::print(stderr, "warning: {}\n", printable(warning));
  fmt::print("{}", imported.sweep);
  return Exit::success;
}

Action define_import(Arguments& arguments) {
  const auto request = std::make_shared<ImportRequest>();
  arguments.value("model", "CONFIG.json|FOLDER|HUB_NAME",
                  "A model's config.json, its folder, or its name on the Hugging Face hub",
                  [=](const std::string& value) { request->model = value; });
  arguments.value("--python", "EXE", "Has transformers, to build the model (default: the python3 on PATH)",
                  [=](const std::string& value) { request->python = find_python(value); });
  arguments.flag("--guess", "Read the config whatever is in doubt; the cases may be wrong", request->guesses);
  return [request] { return print_imported_sweep(*request); };
}

const bool import_added = add_command({200, "import", "Print a sweep for a Hugging Face model config",
                                       "  sdpa-bench import config.json > sweep.json\n"
                                       "  sdpa-bench import gpt2 | sdpa-bench run - --filter decode",
                                       define_import});

}  // namespace
}  // namespace sdpa::app
