#include "run/run_sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <numeric>
#include <unordered_set>

#include "run/contenders/interruption.hpp"
#include "run/describe_run.hpp"
#include "run/machine_limits.hpp"
#include "run/measure_case.hpp"
#include "run/saved_tensors.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

/// Made here and now, so that two runs in one second cannot pick the same.
std::filesystem::path new_dated_folder() {
  std::array<char, 64> stem{};
  const std::time_t now = std::time(nullptr);
  std::strftime(stem.data(), stem.size(), "results/%F_%H-%M-%S", std::localtime(&now));
  for (int copy = 1;; ++copy) {
    std::filesystem::path folder = copy == 1 ? stem.data() : fmt::format("{}_{}", stem.data(), copy);
    std::error_code error;
    if (std::filesystem::create_directories(folder, error)) return folder;
    if (error)
      throw InputError(
          fmt::format("cannot create {}: {}; choose a folder with --out", folder.string(), error.message()));
  }
}

ResultsFolder::Implementations implementations_of(const std::vector<Contender>& contenders) {
  ResultsFolder::Implementations implementations;
  for (const Contender& contender : contenders)
    implementations[contender.name()] = contender.availability().implementation.value_or("");
  return implementations;
}

class SweepRun {
 public:
  SweepRun(const Setup& setup, std::vector<Contender>& contenders, bool save_tensors, ResultsFolder& folder,
           const RunListener& listener)
      : setup_(setup),
        contenders_(contenders),
        save_tensors_(save_tensors),
        folder_(folder),
        limits_(setup),
        listener_(listener) {
    for (const Row& row : folder.results().rows) finished_.insert(row.index);
    if (save_tensors) std::filesystem::create_directories(folder.path() / "tensors");
  }

  void run(const std::vector<std::size_t>& positions) {
    std::vector<double> costs(positions.size());
    std::ranges::transform(positions, costs.begin(), [&](std::size_t position) { return cost_of(position); });
    const double total = std::reduce(costs.begin(), costs.end());
    double done = 0;
    for (std::size_t i = 0; i < positions.size(); done += costs[i++]) {
      const Case& item = setup_.sweep.cases[positions[i]];
      run_case(positions[i], [&](double share) {
        listener_.on_progress((done + share * costs[i]) / total, i + 1, positions.size(), item);
        folder_.save_if_due();
      });
    }
  }

 private:
  std::vector<std::int64_t> rows_to_do(std::size_t position) const {
    std::vector<std::int64_t> indices(contenders_.size());
    std::iota(indices.begin(), indices.end(), position * contenders_.size());
    std::erase_if(indices, [&](std::int64_t index) { return finished_.contains(index); });
    return indices;
  }

  /// Only the ratios matter, so one case's limits serve for all.
  double cost_of(std::size_t position) {
    if (!first_limits_) first_limits_ = limits_.of(setup_.sweep.cases[position].problem);
    return static_cast<double>(rows_to_do(position).size()) *
           estimate_seconds(setup_.sweep.cases[position].problem, setup_.sweep.timing, *first_limits_,
                            {setup_.trial.check, setup_.workers.threads});
  }

  void run_case(std::size_t position, const std::function<void(double)>& on_progress) {
    const std::vector<std::int64_t> indices = rows_to_do(position);
    if (indices.empty()) return;
    on_progress(0);
    std::vector<Entry> entries;
    for (const std::int64_t index : indices) {
      Entry& entry = entries.emplace_back(&contenders_[index % std::ssize(contenders_)]);
      if (!save_tensors_) continue;
      entry.save_path =
          std::filesystem::absolute(folder_.path() / tensors_file_name(index, entry.contender->name()));
      std::filesystem::remove(entry.save_path);
    }
    limits_.of(setup_.sweep.cases[position].problem);  // A reading on either side of the case.
    std::vector<Row> rows =
        measure_case(setup_.sweep.cases[position], entries, setup_.sweep.timing, setup_.trial, on_progress);
    limits_.place(rows);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i].index = indices[i];
      if (save_tensors_ && std::filesystem::exists(entries[i].save_path)) {
        rows[i].saved_tensors = tensors_file_name(indices[i], rows[i].backend);
      }
      folder_.add(rows[i]);
    }
    listener_.on_case(rows);
  }

  const Setup& setup_;
  std::vector<Contender>& contenders_;
  bool save_tensors_;
  ResultsFolder& folder_;
  MachineLimits limits_;
  std::optional<Limits> first_limits_;
  const RunListener& listener_;
  std::unordered_set<std::int64_t> finished_;
};

/// A sweep names no path, so the likeliest is a virtual environment in the working folder.
std::string likely_python() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(".", ignored)) {
    if (exists(entry.path() / "pyvenv.cfg", ignored))
      return shell_word((entry.path().filename() / "bin/python").string());
  }
  return "PYTHON";
}

/// Without what the program gets today, its sweep has no answer.
void require_baseline(const Sweep& sweep, std::vector<Contender>& contenders) {
  const auto baseline = std::ranges::find(contenders, "torch:auto", &Contender::name);
  if (sweep.program.empty() || baseline == contenders.end() || baseline->availability().status == Status::ok)
    return;
  throw InputError(fmt::format(
      "torch:auto, the baseline, cannot run: {}\nName the interpreter that ran {}, as in --python {}",
      printable(join(baseline->availability().reasons, "; ")), printable(sweep.program),
      printable(likely_python())));
}

}  // namespace

std::unique_ptr<ResultsFolder> run_sweep(const Setup& setup, const RunOutput& output,
                                         const RunListener& listener) {
  if (output.save_tensors && output.folder) refuse_inputs_among_saved(*output.folder, setup.tensor_files);
  std::vector<Contender> contenders = start_contenders(setup.sweep.backends, setup.backends, setup.workers);
  require_baseline(setup.sweep, contenders);
  listener.on_backends(names_of(contenders));
  if (output.save_tensors && output.folder && output.existing == ResultsFolder::Existing::refuse)
    refuse_tensors_in_the_way(*output.folder, names_of(contenders));
  std::vector<std::filesystem::path> outdated;
  if (output.existing == ResultsFolder::Existing::replace && output.folder)
    outdated = earlier_tensors(*output.folder, setup.tensor_files);
  auto folder = std::make_unique<ResultsFolder>(
      output.folder ? *output.folder : new_dated_folder(), output.existing,
      Results{.environment = describe_environment(setup),
              .config = describe_config(setup, names_of(contenders), output.shard)},
      implementations_of(contenders));
  // Only now is the folder ours.
  for (const std::filesystem::path& file : outdated) std::filesystem::remove(file);
  listener.on_start(folder->results());
  try {
    SweepRun(setup, contenders, output.save_tensors, *folder, listener)
        .run(cases_of_shard(setup.sweep, setup.workers.device.kind, output.shard));
  } catch (const Interrupted&) {
    folder->finish(false);
    return folder;
  } catch (const InputError& error) {
    try {
      folder->finish(false);
    } catch (const InputError& second) {
      // As on a full disk. The journal has the rows.
      throw InputError(fmt::format("{}; and then {}", error.what(), second.what()));
    }
    throw;
  }
  folder->finish(true);
  return folder;
}

}  // namespace sdpa
