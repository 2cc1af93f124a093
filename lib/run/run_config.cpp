#include "run/run_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "run/contenders/cupti_of_python.hpp"
#include "support/errors.hpp"
#include "support/host.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/filter.hpp"

namespace sdpa {
namespace {

/// Takes the first GPU if any of `backends` can use it. Returns why not, if it has taken the CPU.
std::string choose_automatically(Setup& setup, const std::vector<std::string>& backends) {
  setup.workers.device = {DeviceKind::cuda};
  std::string why_not;
  try {
    const Contender ours(backend_spec("math", setup.backends), setup.workers);
    setup.device = ours.device();
    const bool others =
        !setup.backends.plugins.empty() || std::ranges::any_of(backends, brings_its_own_kernels);
    if (others || ours.availability().status == Status::ok) return "";
    why_not =
        fmt::format(", not cuda:0 ({}): {}", setup.device.name, join(ours.availability().reasons, "; "));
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
  if (config.filter) keep_matching_cases(sweep.cases, *config.filter);

  sweep.threads = sweep.threads.value_or(usable_cores());
  setup.workers = {.threads = *sweep.threads,
                   .timeout_seconds = config.timeout_seconds,
                   .in_process = config.in_process,
                   .note = config.note};
  choose_device(setup, backends.empty() ? sweep.backends : backends);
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
