#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "app/sweep_arguments.hpp"
#include "core/encodings/json.hpp"
#include "kernels/cpu/kernels.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "run/availability.hpp"
#include "support/errors.hpp"
#include "sweep/presets.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {
namespace {

/// `description` says what it is if it is available, and else why not.
Json entry(const std::string& name, bool available, const std::string& description) {
  return {{"name", name},
          {"available", available},
          {"description", available ? Json(description) : Json()},
          {"reason", available ? Json() : Json(description)}};
}

Json list_devices(WorkerOptions workers) {
  workers.device = {};
  const std::vector<std::string> instruction_sets = kernels::cpu::instruction_sets();
  Json devices =
      Json::array({entry("cpu", true,
                         fmt::format("{}, {}; {}", probe_device({}, workers).name,
                                     count_of(workers.threads, "thread"), join(instruction_sets, ", ")))});
  devices[0]["instruction_sets"] = instruction_sets;
  for (workers.device = {DeviceKind::cuda};; ++workers.device.index) {
    try {
      devices.push_back(entry(name_of(workers.device), true, probe_device({}, workers).name));
    } catch (const InputError& error) {
      if (workers.device.index == 0) devices.push_back(entry("cuda", false, error.what()));
      return devices;
    }
  }
}

Json list_backends(const Setup& setup) {
  Json backends = Json::array();
  for (const Row& row : survey_built_in_backends(setup))
    backends.push_back(
        entry(row.backend, row.status == Status::ok, row.implementation.value_or(join(row.reasons, "; "))));
  return backends;
}

Json list_presets() {
  Json all = Json::array();
  for (const Preset& preset : presets()) {
    const Sweep sweep = parse_sweep(std::string(preset.text), preset.name, ".");
    all.push_back({{"name", preset.name},
                   {"cases", sweep.cases.size()},
                   {"title", sweep.title},
                   {"description", sweep.description}});
  }
  return all;
}

void print_section(const std::string& title, const Json& entries) {
  Table table{{{}, {}, {}}};
  for (const Json& one : entries) {
    const std::string name = one["name"];
    if (one.contains("cases")) {
      table.add({name, count_of(one["cases"], "case"), one["title"].get<std::string>()});
    } else if (one["available"]) {
      table.add({name, {"available", Tone::good}, one["description"].get<std::string>()});
    } else {
      table.add({name, {"unavailable", Tone::warning}, one["reason"].get<std::string>()});
    }
  }
  const TerminalStyle style = style_of(STDOUT_FILENO);
  fmt::print("{}\n{}", paint(title, Tone::strong, style), render_table(table, style, 2));
}

Action define_list(Arguments& arguments) {
  auto given = std::make_shared<SweepArguments>();
  auto as_json = std::make_shared<bool>();
  arguments.flag("--json", "Print JSON", *as_json);
  given->add_worker_flags(arguments);
  return [given, as_json] {
    given->quiet = true;  // The list itself says which device is used, and why not a GPU.
    const Setup setup = given->resolve({}, built_in_backend_names());
    const Json all{{"devices", list_devices(setup.workers)},
                   {"backends", list_backends(setup)},
                   {"presets", list_presets()}};
    if (*as_json) {
      fmt::print("{}\n", dump_json(all, 2));
      return Exit::success;
    }
    print_section("Devices", all["devices"]);
    print_section("Backends on " + name_of(setup.workers.device), all["backends"]);
    print_section("Presets", all["presets"]);
    return Exit::success;
  };
}

const bool list_added = add_command({20, "list", "Show the devices, the backends and the presets",
                                     "  sdpa-bench list\n"
                                     "  sdpa-bench list --json",
                                     define_list});

}  // namespace
}  // namespace sdpa::app
