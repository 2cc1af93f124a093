// From the names that users type to workers.
#pragma once

#include "sweep/contender.hpp"

namespace sdpa::app {

struct BackendOptions {
  std::string instruction_set;  ///< For our CPU kernels; empty for the best.
};

/// Every name that works without a plugin.
std::vector<std::string> built_in_backend_names();

/// Throws an InputError for an unknown name. One of ours runs in `executable`, which may be another build.
BackendSpec backend_spec(const std::string& name, const BackendOptions& options,
                         const std::string& executable = "/proc/self/exe");

/// Starts the named backends, in order, or the default ones if there are no names.
std::vector<Contender> start_contenders(const std::vector<std::string>& names, const BackendOptions& options,
                                        const WorkerOptions& workers);

/// Holds this process's CPU kernels to it, if it is not empty. Throws an InputError if it is not on this
/// machine.
void hold_to_instruction_set(const std::string& name);

}  // namespace sdpa::app
