// Started by a supervisor, which may be another release's `ab`: these arguments must keep working.
#include "app/backend_specs.hpp"
#include "app/command.hpp"

namespace sdpa::app {
namespace {

Action define(Arguments& arguments) {
  auto name = std::make_shared<std::string>();
  arguments.value("backend", "NAME", "The backend to serve",
                  [name](const std::string& value) { *name = value; });
  arguments.value("--instruction-set", "NAME", "As for `run`", hold_to_instruction_set);
  return [name] {
    serve([&](Device& device) { return backend_spec(*name, {}).factory(device); });
    return Exit::success;
  };
}

const bool added = add_command({-1, "worker", "Serve one backend to a supervisor", "", define});

}  // namespace
}  // namespace sdpa::app
