#include "run/run_ab.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/encodings/safetensors.hpp"
#include "results/results_folder.hpp"
#include "run/backend_names.hpp"
#include "run/contenders/interruption.hpp"
#include "run/describe_run.hpp"
#include "support/errors.hpp"
#include "support/private_text.hpp"
#include "support/scratch_folder.hpp"

namespace sdpa {
namespace {

struct Pair {
  Contender base;
  Contender next;

  std::string name() const {
    return base.name() == next.name() ? next.name() : base.name() + " → " + next.name();
  }
};

/// Anything else that looks like a path is taken for an executable, and must then be one.
bool is_executable(const std::string& word) {
  if (kind_of_backend(word) != BackendKind::other_path) return false;
  std::error_code ignored;
  if (std::filesystem::is_regular_file(word, ignored) && access(word.c_str(), X_OK) == 0) return true;
  throw InputError(fmt::format("{} is not a backend, a plugin or an sdpa-bench executable{}", in_quotes(word),
                               std::filesystem::exists(word, ignored) ? "; for stored results, use `compare`"
                                                                      : ": there is no such file"));
}

const std::vector<std::string> side_names{"base", "new"};

BackendOptions options_of_side(std::size_t side, const Setup& setup) {
  return setup.backends.for_side(side_names[side], side_names[1 - side]);
}

bool is_python_file(const std::string& word) { return kind_of_backend(word) == BackendKind::python_file; }

/// `rival` is the other side's word, and `backend` is what an executable is to run.
BackendSpec spec_of(const std::string& word, const std::string& rival, const std::string& backend,
                    const BackendOptions& given, const Setup& setup) {
  BackendOptions options = given;
  if (!is_executable(word)) {
    if (!names_a_plugin(word)) return backend_spec(word, options);
    std::vector<BackendSpec> specs = plugin_specs(word, options, /*prefers_own_checkout=*/true);
    if (specs.size() > 1) {
      throw InputError(
          "--param gives a side several values; give each one, as in --param base.block=64 --param "
          "new.block=128");
    }
    if (is_python_file(word) && is_python_file(rival))
      specs[0].command.push_back("--rival=" + parse_plugin_argument(rival).file);
    return specs[0];
  }
  // Either would quietly measure this build in the other's place.
  if (setup.workers.in_process)
    throw InputError(fmt::format("--in-process cannot run another executable, {}", in_quotes(word)));
  options.program = std::filesystem::absolute(word);
  BackendSpec spec = backend_spec(backend, options);
  if (brings_its_own_kernels(spec.name)) {
    throw InputError(
        fmt::format("{} runs in Python, not in the executable {}; give --backends that are built in",
                    spec.name, in_quotes(word)));
  }
  return spec;
}

Contender start_side(std::size_t side, const AbConfig& config, const std::string& backend,
                     const Setup& setup) {
  const BackendOptions options = options_of_side(side, setup);
  const std::array words{config.base, config.next};
  Contender contender(spec_of(words.at(side), words.at(1 - side), backend, options, setup), setup.workers);
  contender.set_tolerance(options.tolerance_of(contender.name()));
  return contender;
}

/// An executable runs the backend that the other side names, or else each of the sweep's.
std::vector<Pair> start_pairs(const AbConfig& config, const Setup& setup) {
  const bool any_executable = is_executable(config.base) || is_executable(config.next);
  if (config.names_backends &&
      (!any_executable || is_built_in_backend(config.base) || is_built_in_backend(config.next)))
    throw InputError("--backends does not apply: BASE and NEW already say what runs");
  std::vector<std::string> backends = setup.sweep.backends;
  if (backends.empty()) backends = default_backends;
  for (const std::string& word : {config.base, config.next}) {
    if (is_built_in_backend(word) || !any_executable) backends = {word};
  }
  std::vector<Pair> pairs;
  pairs.reserve(backends.size());
  for (const std::string& backend : backends) {
    pairs.push_back({start_side(0, config, backend, setup), start_side(1, config, backend, setup)});
  }
  std::vector<std::string> scopes = side_names;
  for (const Pair& pair : pairs) scopes.insert(scopes.end(), {pair.base.name(), pair.next.name()});
  setup.backends.check_scopes(scopes);
  setup.backends.check_parameters_were_taken(scopes);
  return pairs;
}

/// A Python plugin's description starts with its file's name, which is no part of its code.
std::string code_of(const Contender& contender) {
  const std::string description = contender.availability().implementation.value_or("");
  const std::size_t name_end = description.find(".py:");
  return name_end == std::string::npos ? description : description.substr(name_end);
}

bool is_same_code(const AbConfig& config, const Pair& pair, const Setup& setup) {
  if (code_of(pair.base).empty() || code_of(pair.base) != code_of(pair.next)) return false;
  // Two builds describe their backends alike.
  const auto program_of = [&](const std::string& word) {
    return is_executable(word) ? word : setup.backends.program;
  };
  return MappedFile(program_of(config.base)).bytes() == MappedFile(program_of(config.next)).bytes();
}

/// Where a side's code lies, as far as that is known.
std::optional<std::filesystem::path> checkout_of(const std::string& word, const Setup& setup) {
  if (is_executable(word)) return std::filesystem::absolute(word).parent_path();
  if (is_python_file(word) || kind_of_backend(word) == BackendKind::library)
    return std::filesystem::path(parse_plugin_argument(word).file).parent_path();
  if (setup.backends.has_several_pythons) return std::nullopt;
  return ".";
}

/// Each side's rows, as `run` would store them.
class Evidence {
 public:
  Evidence(const Setup& setup, const AbConfig& config, const std::vector<Pair>& pairs) {
    for (std::size_t side = 0; config.folder && side < 2; ++side) {
      std::vector<std::string> names;
      names.reserve(pairs.size());
      for (const Pair& pair : pairs) names.push_back((side == 0 ? pair.base : pair.next).name());
      const auto checkout = checkout_of(side == 0 ? config.base : config.next, setup);
      using enum ResultsFolder::Existing;
      folders_.push_back(std::make_unique<ResultsFolder>(
          *config.folder / side_names[side], config.replaces_results ? replace : refuse,
          Results{.environment = describe_environment(setup, checkout),
                  .config = describe_config(setup, names, {})}));
    }
  }

  void add(std::array<Row, 2> rows, std::size_t index) {
    for (std::size_t side = 0; side < folders_.size(); ++side) {
      rows[side].index = static_cast<std::int64_t>(index);
      folders_[side]->add(std::move(rows[side]));
    }
  }

  void finish(bool complete) {
    for (const auto& folder : folders_) folder->finish(complete);
  }

 private:
  std::vector<std::unique_ptr<ResultsFolder>> folders_;
};

}  // namespace

AbOutcome run_ab(const Setup& setup, const AbConfig& config, const RoundListener& on_round) {
  if (!setup.backends.plugins.empty())
    throw InputError("--plugin does not apply: give the plugin as BASE or NEW");
  // Each turn ends by waiting for OpenMP's threads to stop spinning, and turns are short.
  setenv("KMP_BLOCKTIME", "1", 0);
  std::vector<Pair> pairs = start_pairs(config, setup);
  Evidence evidence(setup, config, pairs);
  DuelPlan plan{setup.sweep.timing, setup.trial, config.most_seconds};
  const std::size_t rows = setup.sweep.cases.size() * pairs.size();
  AbOutcome outcome{{without_private_paths(config.base), without_private_paths(config.next),
                     config.gate.threshold, config.gate.strict}};
  if (std::ranges::all_of(pairs, [&](const Pair& pair) { return is_same_code(config, pair, setup); })) {
    outcome.comparison.warnings.push_back(fmt::format(
        "both sides are the same code, {}{}", *pairs[0].next.availability().implementation,
        brings_its_own_kernels(config.next) && kind_of_backend(config.next) != BackendKind::library
            ? "; if the change is in an installed package, give each side its own with --python "
              "base=EXE --python new=EXE"
            : ""));
  }

  for (std::size_t done = 0; done < rows; ++done) {
    const Case& item = setup.sweep.cases[done / pairs.size()];
    Pair& pair = pairs[done % pairs.size()];
    ComparedRow row{.id = case_id(item),
                    .name = item.name,
                    .finding = {.verdict = Verdict::missing, .note = "interrupted"}};
    try {
      if (!outcome.interrupted) {
        const auto references = scratch_folder_if_possible();
        // Another build may have another reference.
        if (references && !is_executable(config.base) && !is_executable(config.next))
          plan.trial.reference_folder = references->path();
        plan.allowance = {config.gate.threshold,
                          options_of_side(1, setup).tolerance_of(pair.next.name()).has_value()};
        DuelOutcome played = duel(item, pair.base, pair.next, plan, PairJudge(config.gate.threshold, rows),
                                  [&](std::size_t rounds) { on_round(done, rows, rounds, item); });
        row = std::move(played.compared);
        std::vector<std::string>& warnings = outcome.comparison.warnings;
        for (const std::string& own : played.new_warnings) {
          const std::string warning = "only the new side warns: " + own;
          if (row.ran_on_both && std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
        }
        evidence.add(std::move(played.rows), done);
      }
    } catch (const Interrupted&) {
      outcome.interrupted = true;
    }
    row.backend = pair.name();
    outcome.comparison.add(std::move(row));
  }
  evidence.finish(!outcome.interrupted);
  return outcome;
}

}  // namespace sdpa
