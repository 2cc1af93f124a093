// Started by a supervisor, which may be another release's `ab`: these arguments must keep working.
#include "app/command.hpp"
#include "backends/plugins/plugin_backend.hpp"
#include "run/backend_specs.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

Action define_worker(Arguments& arguments) {
  auto name = std::make_shared<std::string>();
  arguments.value("backend", "NAME", "The backend to serve",
                  [name](const std::string& value) { *name = value; });
  auto library = std::make_shared<std::string>();
  arguments.value("--library", "LIB.so", "Serve this plugin instead",
                  [library](const std::string& value) { *library = value; });
  arguments.value("--instruction-set", "NAME", "As for `run`", hold_to_instruction_set);
  return [name, library] {
    serve([&](Device& device) {
      if (!library->empty()) return load_plugin(*library, device);
      const BackendFactory factory = backend_spec(*name, {}).factory;
      if (!factory) throw InputError(printable(*name) + " is served by Python, not by this program");
      return factory(device);
    });
    return Exit::success;
  };
}

const bool worker_added = add_command({-1, "worker", "Serve one backend to a supervisor", "", define_worker});

}  // namespace
}  // namespace sdpa::app
