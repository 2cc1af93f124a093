#include "run/run_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/plugins/features.hpp"
#include "run/backend_names.hpp"
#include "run/contenders/cupti_of_python.hpp"
#include "support/errors.hpp"
#include "support/host.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/filter.hpp"

namespace sdpa {
namespace {

/// The first C plugin that has no kernels for the device. A Python one would take seconds to ask.
std::optional<std::string> find_plugin_without(DeviceKind kind, const Setup& setup,
                                               std::vector<std::string> words) {
  std::erase_if(words, std::not_fn(names_a_plugin));
  words.insert(words.end(), setup.backends.plugins.begin(), setup.backends.plugins.end());
  WorkerOptions workers = setup.workers;
  workers.device = {kind};
  for (const std::string& word : words) {
    if (kind_of_backend(word) == BackendKind::python_file || kind_of_backend(word) == BackendKind::module)
      continue;
    try {
      Contender plugin(plugin_specs(word, setup.backends).at(0), workers);
      if (refuses_device(plugin.assess({}).row.reasons)) return plugin.name();
    } catch (const InputError&) {
      // One for a GPU may fail to load on the CPU. If it fails there too, the run reports that.
      if (kind == DeviceKind::cpu) return word;
    }
  }
  return std::nullopt;
}

/// A plugin or library that only the CPU can run, unless the others that are named need the GPU.
std::optional<std::string> find_cause_for_cpu(const Setup& setup, std::vector<std::string> backends) {
  if (auto plugin = find_plugin_without(DeviceKind::cuda, setup, backends))
    return find_plugin_without(DeviceKind::cpu, setup, backends) ? std::nullopt : plugin;
  const auto is_for_cpu = [](const std::string& name) {
    return lowercase(name).ends_with(":cpu") || lowercase(name) == "onednn";
  };
  std::erase_if(backends,
                [&](const std::string& name) { return !brings_its_own_kernels(name) && !is_for_cpu(name); });
  if (backends.empty() || !setup.backends.plugins.empty() || !std::ranges::all_of(backends, is_for_cpu))
    return std::nullopt;
  return backends[0];
}

/// Takes the first GPU if any of `backends` can use it. Returns why not, if it has taken the CPU.
std::string choose_automatically(Setup& setup, const std::vector<std::string>& backends) {
  setup.workers.device = {DeviceKind::cuda};
  std::string why_not;
  try {
    Row ours;
    {  // Its worker ends first, for a GPU that takes one process at a time.
      const Contender math(backend_spec("math", setup.backends), setup.workers);
      setup.device = math.device();
      ours = math.availability();
    }
    if (const auto name = find_cause_for_cpu(setup, backends)) {
      ours.reasons = {printable(*name) + " has only CPU kernels"};
    } else if (ours.status == Status::ok || !setup.backends.plugins.empty() ||
               std::ranges::any_of(backends, brings_its_own_kernels)) {
      return "";
    }
    why_not = fmt::format(", not cuda:0 ({}): {}", setup.device.name, join(ours.reasons, "; "));
  } catch (const InputError& error) {
    why_not = fmt::format("; no GPU: {}", error.what());
  }
  setup.workers.device = {};
  setup.device = probe_device(setup.backends, setup.workers);
  return why_not;
}

void choose_device(Setup& setup, const std::vector<std::string>& backends) {
  if (!setup.sweep.device) {
    const std::string why_not_gpu = choose_automatically(setup, backends);
    setup.sweep.device = setup.workers.device;
    setup.device_note =
        fmt::format("Using {} ({}){}", name_of(setup.workers.device), setup.device.name, why_not_gpu);
    return;
  }
  setup.workers.device = *setup.sweep.device;
  try {
    setup.device = probe_device(setup.backends, setup.workers);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot use {}: {}", name_of(setup.workers.device), error.what()));
  }
}

}  // namespace

DeviceInfo probe_device(const BackendOptions& options, const WorkerOptions& workers) {
  return Contender(backend_spec("math", options), workers).device();
}

Setup resolve(RunConfig config, const std::vector<std::string>& backends) {
  Setup setup{std::move(config.sweep), std::move(config.backends)};
  setup.label = std::move(config.label);
  Sweep& sweep = setup.sweep;
  TimingPlan& timing = sweep.timing;
  check_settings(sweep);
  remove_abandoned_scratch_folders();
  for (const Case& item : sweep.cases) {
    if (!item.tensors.empty()) setup.tensor_files.insert(item.tensors);
  }
  if (config.filter) {
    keep_matching_cases(sweep.cases, *config.filter);
    sweep.attention_share.reset();
  }
  if (const std::string& function = setup.backends.mask_mod; !function.empty()) {
    setup.mask_function = std::make_shared<MaskFunction>(
        parse_mask_argument(function), setup.backends.python_of(""), config.timeout_seconds);
    setup.mask_function->apply(sweep.cases);
  }
  setup.backends.pads_batches = !sweep.program.empty();

  sweep.threads = sweep.threads.value_or(usable_cores());
  setup.workers = {.threads = *sweep.threads,
                   .timeout_seconds = config.timeout_seconds,
                   .in_process = config.in_process,
                   .note = config.note};
  choose_device(setup, backends.empty() ? sweep.backends : backends);
  if (setup.device.details.contains("compute_mode") && !config.in_process)
    setup.workers.sole_worker = std::make_shared<std::weak_ptr<WorkerProcess>>();
  const bool on_cuda = setup.workers.device.kind == DeviceKind::cuda;
  if (timing.cuda_graph && !on_cuda)
    throw InputError("--cuda-graph needs a CUDA device, and the device is the CPU");
  if (timing.timer == TimerKind::cupti) {
    if (!on_cuda) throw InputError("--timer cupti needs a CUDA device, and the device is the CPU");
    offer_cupti_of(setup.backends.python_of(""));
    for (const auto& python : setup.backends.pythons) {
      if (!python.backend.empty()) offer_cupti_of(python.value);
    }
  }
  setup.workers.timer = timing.timer;
  timing.cache = timing.cache.value_or(on_cuda ? CacheMode::cold : CacheMode::warm);
  setup.trial = {.seed = sweep.seed,
                 .check = config.check,
                 .timer = {*timing.cache, timing.cuda_graph, timing.timer},
                 .warmup = timing.warmup,
                 .warmup_ms = timing.warmup_ms,
                 .memory_limit = config.memory_limit,
                 .repeat_ms = setup.device.emulated ? 0 : timing.budget_ms / 4};
  return setup;
}

}  // namespace sdpa
