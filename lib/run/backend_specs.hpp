// From the names and plugins that users type to workers.
#pragma once

#include "run/backend_names.hpp"
#include "run/backend_options.hpp"
#include "run/contenders/contender.hpp"

namespace sdpa {

/// Throws an InputError for an unknown name.
BackendSpec backend_spec(const std::string& name, const BackendOptions& options);

/// One for each combination of a Python plugin's parameters. Without NAME=, a library's spec has no name: its
/// Contender asks for it. Throws an InputError if there is no such file. With `prefers_own_checkout`, a
/// Python file imports the packages of the checkout that it lies in, and not those of another.
std::vector<BackendSpec> plugin_specs(const std::string& argument, const BackendOptions& options,
                                      bool prefers_own_checkout = false);

std::vector<std::string> names_of(const std::vector<Contender>& contenders);

/// Starts the named backends in order, or the default ones if there are no names, and then the plugins that
/// are not among them. A plugin is named by its name, or by its whole argument.
std::vector<Contender> start_contenders(const std::vector<std::string>& names, const BackendOptions& options,
                                        const WorkerOptions& workers);
/// Only the plugins. Throws an InputError if a name is taken.
std::vector<Contender> start_plugins(const BackendOptions& options, const WorkerOptions& workers);

/// Holds this process's CPU kernels to it, if it is not empty. Throws an InputError if it is not on this
/// machine.
void hold_to_instruction_set(const std::string& name);

}  // namespace sdpa
