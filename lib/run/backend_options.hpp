// What the command line says of the backends: of all, or of one by its name.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sdpa {

template <typename Value>
struct Scoped {
  std::string backend;  ///< Empty for all.
  Value value;
};

/// A keyword of a Python plugin, and the values to try.
struct Parameter {
  std::string key;
  std::vector<std::string> values;
};

struct BackendOptions {
  std::string instruction_set;       ///< For our CPU kernels; empty for the best.
  std::vector<std::string> plugins;  ///< As given to --plugin.
  std::string mask_mod;              ///< As given to --mask-mod, or empty.
  std::vector<Scoped<std::string>> pythons;
  bool has_several_pythons = false;  ///< One was given by name. That stays true for a side of `ab`.
  bool pads_batches = false;         ///< torch:auto then runs a ragged batch as a captured program did.
  std::vector<Scoped<double>> tolerances;
  std::vector<Scoped<Parameter>> parameters;
  /// The sdpa-bench whose `worker` command serves our backends and C plugins, unless they run in this
  /// process.
  std::string program = "/proc/self/exe";

  // Each reads its flag's value, and throws an InputError.
  void add_python(const std::string& text);
  void add_tolerance(const std::string& text);
  void add_parameter(const std::string& text);

  // What names the backend wins over what names none, and "mine" stands for "mine[block=64]" too.
  /// Empty for the python3 on PATH.
  std::string python_of(const std::string& backend) const;
  std::optional<double> tolerance_of(const std::string& backend) const;
  /// Each combination of the plugin's parameters, as KEY=VALUE. Without any there is one, which is empty.
  std::vector<std::vector<std::string>> combinations_for(const std::string& plugin) const;

  /// For one side of `ab`: what is given for `side` holds for all, and what is given for `other` is dropped.
  BackendOptions for_side(const std::string& side, const std::string& other) const;
  /// Throws an InputError if something was given for a backend that is not among these.
  void check_scopes(const std::vector<std::string>& backends) const;
  /// Throws an InputError if a parameter is in the name of none of these.
  void check_parameters_were_taken(const std::vector<std::string>& backends) const;
  /// The flags that give these options again.
  std::vector<std::string> as_flags() const;
};

}  // namespace sdpa
