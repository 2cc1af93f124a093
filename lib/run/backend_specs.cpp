#include "run/backend_specs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/own_backends.hpp"
#include "backends/peers/peers.hpp"
#include "backends/plugins/plugin_backend.hpp"
#include "backends/plugins/python_command.hpp"
#include "core/field_value.hpp"
#include "kernels/cpu/kernels.hpp"
#include "support/errors.hpp"
#include "sweep/sweep.hpp"

namespace sdpa {
namespace {

/// However short --timeout is: importing PyTorch from a cold disk takes far longer than a call.
constexpr double load_seconds = 120;

std::vector<std::string> python_worker_command(const std::string& name, std::vector<std::string> words,
                                               const BackendOptions& options) {
  if (!options.mask_mod.empty()) {
    const PluginArgument mask = parse_mask_argument(options.mask_mod);
    words.insert(words.begin(), {"--mask-mod", mask.file, mask.function});
  }
  return python_command(options.python_of(name), words);
}

BackendSpec python_backend_spec(const std::string& name, const BackendOptions& options) {
  try {
    const bool pads = options.pads_batches && name == "torch:auto";
    return {.name = name,
            .command = python_worker_command(name, {pads ? "torch:padded" : name}, options),
            .load_seconds = load_seconds};
  } catch (const Unsupported& refusal) {
    // A worker of our own comes to the same refusal, and puts it in every row.
    return {.name = name,
            .command = {options.program, "worker", name},
            .factory = [reasons = refusal.reasons](Device&) -> std::shared_ptr<const Implementation> {
              throw Unsupported(reasons);
            }};
  }
}

bool answers_to(const Contender& contender, const std::string& name) {
  return contender.name() == name || without_parameters(contender.name()) == name;
}

bool has_name(const std::vector<Contender>& contenders, const std::string& name) {
  return std::ranges::any_of(contenders, [&](const Contender& one) { return answers_to(one, name); });
}

/// "flash:hopper" is a backend beside "flash:hopper[tiles=...]", and does not stand for it as a plugin's name
/// does.
bool is_started(const std::vector<Contender>& contenders, const std::string& name) {
  if (is_built_in_backend(name))
    return std::ranges::count(contenders, lowercase(name), &Contender::name) != 0;
  return has_name(contenders, name) || has_name(contenders, lowercase(name));
}

}  // namespace

BackendSpec backend_spec(const std::string& name, const BackendOptions& options) {
  const std::string word = lowercase(name);
  if (word == "flash-attn:2") throw InputError(R"(FlashAttention-2 is the backend "flash-attn")");
  BackendSpec spec{.name = word, .command = {options.program, "worker", word}};
  const BackendKind kind = kind_of_backend(name);
  if (kind == BackendKind::own) {
    if (!options.instruction_set.empty())
      spec.command.push_back("--instruction-set=" + options.instruction_set);
    spec.factory = [own = find_own_backend(word)](Device& device) {
      if (const auto why = why_own_backend_cannot_run(own->name(), device)) throw Unsupported({*why});
      return std::shared_ptr<const Implementation>(own, [](auto*) {});
    };
  } else if (kind == BackendKind::onednn) {
    spec.factory = load_onednn;
    spec.load_seconds = load_seconds;
  } else if (kind == BackendKind::python_peer) {
    spec = python_backend_spec(word, options);
  } else {
    const bool is_file = kind == BackendKind::library || kind == BackendKind::python_file;
    throw InputError(
        fmt::format("unknown backend {}. {}", in_quotes(name),
                    is_file ? "A plugin is loaded with --plugin" : suggest(name, built_in_backend_names())));
  }
  spec.tolerance = options.tolerance_of(word);
  return spec;
}

std::vector<std::string> names_of(const std::vector<Contender>& contenders) {
  std::vector<std::string> names(contenders.size());
  std::ranges::transform(contenders, names.begin(), &Contender::name);
  return names;
}

std::vector<BackendSpec> plugin_specs(const std::string& argument, const BackendOptions& options,
                                      bool prefers_own_checkout) {
  const PluginArgument plugin = parse_plugin_argument(argument);
  if (plugin.function.empty()) {
    return {{.name = plugin.name,
             .command = {options.program, "worker", "plugin", "--library", plugin.file},
             .factory = [file = plugin.file](Device& device) { return load_plugin(file, device); }}};
  }
  std::vector<BackendSpec> specs;
  for (std::vector<std::string> words : options.combinations_for(plugin.name)) {
    const std::string name =
        words.empty() ? plugin.name : fmt::format("{}[{}]", plugin.name, join(words, ","));
    words.insert(words.begin(), {plugin.file, plugin.function});
    if (prefers_own_checkout) words.emplace_back("--own-checkout");
    if (options.has_several_pythons) words.emplace_back("--own-environment");
    try {
      specs.push_back({.name = name, .command = python_worker_command(name, words, options)});
    } catch (const Unsupported& refusal) {
      throw InputError(fmt::format("cannot load the plugin {}: {}", printable(argument), refusal.what()));
    }
  }
  return specs;
}

namespace {

/// In `wanted`, each plugin's argument gives way to the names of the contenders that it makes.
std::vector<Contender> start_and_name_plugins(const BackendOptions& options, const WorkerOptions& workers,
                                              std::vector<std::string>& wanted) {
  std::vector<Contender> plugins;
  for (auto given = options.plugins.begin(); given != options.plugins.end(); ++given) {
    if (std::find(options.plugins.begin(), given, *given) != given) continue;
    for (BackendSpec& spec : plugin_specs(*given, options)) {
      Contender plugin(std::move(spec), workers);
      if (std::ranges::count(plugins, plugin.name(), &Contender::name) != 0 ||
          is_built_in_backend(plugin.name())) {
        throw InputError(
            fmt::format("the plugin {0} is named {1}, as another backend is; give it a name of its "
                        "own with --plugin NAME={0}",
                        printable(*given), in_quotes(plugin.name())));
      }
      plugin.set_tolerance(options.tolerance_of(plugin.name()));
      if (const auto place = std::ranges::find(wanted, *given); place != wanted.end())
        wanted.insert(place, plugin.name());
      plugins.push_back(std::move(plugin));
    }
    std::erase(wanted, *given);
  }
  std::vector<std::string> names = names_of(plugins);
  options.check_parameters_were_taken(names);
  std::ranges::copy(built_in_backend_names(), std::back_inserter(names));
  options.check_scopes(names);
  return plugins;
}

}  // namespace

std::vector<Contender> start_plugins(const BackendOptions& options, const WorkerOptions& workers) {
  std::vector<std::string> wanted;
  return start_and_name_plugins(options, workers, wanted);
}

std::vector<Contender> start_contenders(const std::vector<std::string>& names, const BackendOptions& options,
                                        const WorkerOptions& workers) {
  std::vector<std::string> wanted = names.empty() ? default_backends : names;
  std::vector<Contender> plugins = start_and_name_plugins(options, workers, wanted);
  // A misspelt name is reported before any library takes seconds to load.
  for (const std::string& name : wanted) {
    if (!has_name(plugins, name)) backend_spec(name, options);
  }
  std::vector<Contender> contenders;
  for (const std::string& name : wanted) {
    if (has_name(plugins, name)) {
      const auto others = std::ranges::stable_partition(
          plugins, [&](const Contender& plugin) { return answers_to(plugin, name); });
      std::move(plugins.begin(), others.begin(), std::back_inserter(contenders));
      plugins.erase(plugins.begin(), others.begin());
    } else if (!is_started(contenders, name)) {
      contenders.emplace_back(backend_spec(name, options), workers);
    }
  }
  std::ranges::move(plugins, std::back_inserter(contenders));
  return contenders;
}

void hold_to_instruction_set(const std::string& name) {
  if (name.empty()) return;
  const std::vector<std::string> available = kernels::cpu::instruction_sets();
  std::vector<std::string> words(available.size());
  std::ranges::transform(available, words.begin(), lowercase);
  kernels::cpu::use_instruction_set(available[as_choice(name, words)]);
}

}  // namespace sdpa
