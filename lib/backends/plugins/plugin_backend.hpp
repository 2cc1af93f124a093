// A plugin as an Implementation.
#pragma once

#include <filesystem>

#include "core/implementation.hpp"
#include "sdpa/plugin.h"

namespace sdpa {

/// A status that only the Python worker has. See Misconduct.
constexpr SdpaStatus misconduct_status = -1000;

/// What the Python worker adds to a plugin's table. A C plugin has none of it, but for `pass_over_form`.
struct WorkerHooks {
  /// The kernel that its library picks for the case last given to `supports`, or null.
  const char* (*selected)() = nullptr;
  /// See Plan::refresh_inputs.
  SdpaStatus (*refresh_inputs)(const SdpaCall* call) = nullptr;
  /// As in Implementation and in Plan; negative for none.
  double (*tolerance)() = nullptr;
  double (*prepare_ms)() = nullptr;
  /// As in Implementation.
  bool (*is_given_dropout_seed)() = nullptr;
  /// As in Plan. The worker sets these in `open`, the first two only if its library must capture graphs
  /// itself.
  SdpaStatus (*capture)(const std::int32_t* calls) = nullptr;
  SdpaStatus (*replay)(const SdpaCall* call) = nullptr;
  SdpaStatus (*release_cache)(const SdpaCall* call) = nullptr;
  std::int32_t hides_memory = 0;
  /// As in Implementation and in Plan. The worker sets these in `open`.
  std::int32_t is_layer = 0;
  SdpaStatus (*own_reference)(const OwnReferenceRequest* request) = nullptr;
  /// As in SeveralForms. Our oneDNN plugin exports it as sdpa_pass_over_form.
  bool (*pass_over_form)() = nullptr;
};

/// Checks the table and calls its `open`. Throws an InputError that starts with `origin` for a bad plugin,
/// and Unsupported for one that says it is not available here.
std::shared_ptr<const Implementation> open_plugin(const SdpaPlugin* table, const WorkerHooks& hooks,
                                                  const std::string& origin, Device& device);

/// As open_plugin, from a shared library, which then stays loaded. One that is not available refuses each
/// case instead, since only it knows the name for its rows.
std::shared_ptr<const Implementation> load_plugin(const std::filesystem::path& library, Device& device);

/// Gives the OpenMP and BLAS libraries loaded from now on as many threads as our own kernels get.
void set_thread_environment(int threads);

}  // namespace sdpa
