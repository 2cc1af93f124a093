#include "app/backend_specs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/own_backends.hpp"
#include "core/errors.hpp"
#include "core/field_value.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sdpa::app {

std::vector<std::string> built_in_backend_names() {
  std::vector<std::string> names(own_backends().size());
  std::ranges::transform(own_backends(), names.begin(), &Implementation::name);
  return names;
}

BackendSpec backend_spec(const std::string& name, const BackendOptions& options,
                         const std::string& executable) {
  const Implementation* const own = find_own_backend(lowercase(name));
  if (own == nullptr) {
    throw InputError(
        fmt::format("unknown backend {}. {}", in_quotes(name), suggest(name, built_in_backend_names())));
  }
  BackendSpec spec{.name = own->name(), .command = {executable, "worker", own->name()}};
  if (!options.instruction_set.empty())
    spec.command.push_back("--instruction-set=" + options.instruction_set);
  spec.factory = [own](Device& /*device*/) {
    return std::shared_ptr<const Implementation>(own, [](auto*) {});
  };
  return spec;
}

std::vector<Contender> start_contenders(const std::vector<std::string>& names, const BackendOptions& options,
                                        const WorkerOptions& workers) {
  std::vector<BackendSpec> specs;
  for (const std::string& name :
       names.empty() ? std::vector<std::string>{"flash", "efficient", "math"} : names) {
    BackendSpec spec = backend_spec(name, options);
    if (std::ranges::find(specs, spec.name, &BackendSpec::name) == specs.end())
      specs.push_back(std::move(spec));
  }
  std::vector<Contender> contenders;
  contenders.reserve(specs.size());
  for (BackendSpec& spec : specs) contenders.emplace_back(std::move(spec), workers);
  return contenders;
}

void hold_to_instruction_set(const std::string& name) {
  if (name.empty()) return;
  const std::vector<std::string> available = kernels::cpu::instruction_sets();
  std::vector<std::string> words(available.size());
  std::ranges::transform(available, words.begin(), lowercase);
  kernels::cpu::use_instruction_set(available[as_choice(name, words)]);
}

}  // namespace sdpa::app
