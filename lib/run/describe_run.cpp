#include "run/describe_run.hpp"

#include <ctime>
#include <nlohmann/json.hpp>

#include "backends/cuda/runtime.hpp"
#include "core/encodings/json.hpp"
#include "kernels/cpu/kernels.hpp"
#include "run/build_info.hpp"
#include "support/hash.hpp"
#include "support/host.hpp"
#include "support/spawn.hpp"

namespace sdpa {

namespace {

/// Empty if there is no repository.
std::string git_commit(const std::filesystem::path& checkout) {
  return output_of({"git", "-C", checkout, "--no-optional-locks", "describe", "--always", "--abbrev=40",
                    "--dirty", "--exclude=*"})
      .text;
}

}  // namespace

Environment describe_environment(const Setup& setup, const std::optional<std::filesystem::path>& checkout) {
  Environment environment{build_info.version, setup.device.name, setup.device.emulated, setup.workers.threads,
                          setup.device.details};
  std::array<char, 32> date{};
  const std::time_t now = std::time(nullptr);
  std::strftime(date.data(), date.size(), "%FT%TZ", std::gmtime(&now));
  environment.details.insert({{"cpu", processor_name()},
                              {"instruction_set", kernels::cpu::current_instruction_set()},
                              {"compiler", build_info.compiler},
                              {"commit", build_info.commit},
                              {"build", build_info.options},
                              {"os", operating_system()},
                              {"date", date.data()}});
  if (const auto runtime = cuda_runtime_version(); runtime && setup.workers.device.kind == DeviceKind::cuda)
    environment.details["cuda_runtime"] = *runtime;
  if (!setup.label.empty()) environment.details["label"] = setup.label;
  if (const std::string commit = checkout ? git_commit(*checkout) : ""; !commit.empty())
    environment.details["git_commit"] = commit;
  return environment;
}

std::string describe_config(const Setup& setup, const std::vector<std::string>& backends, Shard shard) {
  const Sweep& sweep = setup.sweep;
  const TimingPlan& timing = sweep.timing;
  const bool on_cuda = setup.workers.device.kind == DeviceKind::cuda;
  Hash cases;
  for (const Case& item : sweep.cases)
    cases.add(case_key(item) + '\n' + (item.calls == 1 ? "" : std::to_string(item.calls)));
  Json config({{"title", sweep.title},
               {"description", sweep.description},
               {"backends", backends},
               {"device", name_of(setup.workers.device)},
               {"threads", setup.workers.threads},
               {"seed", sweep.seed},
               {"timing",
                {{"warmup", timing.warmup},
                 {"warmup_ms", timing.warmup_ms},
                 {"iterations", timing.iterations ? Json(*timing.iterations) : Json()},
                 {"budget_ms", timing.iterations ? Json() : Json(timing.budget_ms)},
                 {"repetitions", timing.repetitions},
                 {"cache", timing.cache == CacheMode::cold ? "cold" : "warm"},
                 {"cuda_graph", timing.cuda_graph},
                 {"timer", on_cuda ? Json(timing.timer == TimerKind::cupti ? "cupti" : "events") : Json()}}},
               {"check", setup.trial.check == CheckDepth::all ? "all" : "sample"},
               {"sweep_hash", cases.hex()},
               {"sweep_rows", sweep.cases.size() * backends.size()},
               {"shard", {{"index", shard.index}, {"count", shard.count}}}});
  if (!sweep.program.empty()) config["program"] = sweep.program;
  if (sweep.attention_share) config["attention_share"] = *sweep.attention_share;
  for (const std::string& backend : backends) {
    if (const auto tolerance = setup.backends.tolerance_of(backend))
      config["tolerance"][backend] = *tolerance;
  }
  return dump_json(config);
}

}  // namespace sdpa
