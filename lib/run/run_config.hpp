// What a caller asks of the engine, and what that comes to on this machine.
#pragma once

#include <set>

#include "run/backend_specs.hpp"
#include "run/mask_function.hpp"
#include "sweep/sweep.hpp"

namespace sdpa {

struct RunConfig {
  Sweep sweep;
  std::optional<std::string> filter;  ///< Keeps the cases whose name or id it matches.
  BackendOptions backends;
  double timeout_seconds = WorkerOptions{}.timeout_seconds;
  bool in_process = false;
  std::int64_t memory_limit = INT64_MAX;
  CheckDepth check = CheckDepth::sample;
  std::string label;
  std::function<void(const std::string&)> note{};  ///< As in WorkerOptions.
};

/// A config on a device that works. The sweep's device, threads and cache mode are all set.
struct Setup {
  Sweep sweep;
  BackendOptions backends;
  WorkerOptions workers;
  TrialSettings trial;
  DeviceInfo device;
  std::string device_note;  ///< Which device was chosen, and why not a GPU. Empty if one was named.
  std::set<std::string> tensor_files;  ///< That the sweep names, even in cases that the filter drops.
  std::string label;
  std::shared_ptr<MaskFunction> mask_function;  ///< That of --mask-mod, which the cases already have.
};

/// Throws an InputError for anything amiss. `backends` are those that will run, if not the sweep's.
Setup resolve(RunConfig config, const std::vector<std::string>& backends = {});

/// The device as a worker sees it: this process never touches CUDA. Throws an InputError with the reason.
DeviceInfo probe_device(const BackendOptions& options, const WorkerOptions& workers);

}  // namespace sdpa
