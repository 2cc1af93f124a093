#include "run/saved_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "results/read_results.hpp"
#include "results/settings.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

namespace fs = std::filesystem;

/// The files under tensors/, each with whether it is one of `inputs`, under any name.
std::vector<std::pair<fs::path, bool>> list_tensors(const fs::path& folder,
                                                    const std::set<std::string>& inputs) {
  std::error_code ignored;
  std::set<fs::path> real_inputs;
  for (const std::string& input : inputs) real_inputs.insert(fs::canonical(input, ignored));
  std::vector<std::pair<fs::path, bool>> files;
  for (const auto& entry : fs::directory_iterator(folder / "tensors", ignored)) {
    if (entry.is_regular_file(ignored))
      files.emplace_back(entry.path(), real_inputs.contains(fs::canonical(entry.path(), ignored)));
  }
  return files;
}

bool is_saved_by(const std::vector<std::string>& backends, const std::string& name) {
  const std::int64_t number = parse_integer(name.substr(0, name.find('-'))).value_or(0);
  return number > 0 && std::ranges::any_of(backends, [&](const std::string& backend) {
           return tensors_file_name(number - 1, backend) == "tensors/" + name;
         });
}

}  // namespace

std::string tensors_file_name(std::int64_t row_index, std::string backend) {
  const auto is_awkward = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; };
  std::ranges::replace_if(backend, is_awkward, '-');
  return fmt::format("tensors/{:04}-{}.safetensors", row_index + 1, backend.substr(0, 100));
}

void refuse_inputs_among_saved(const fs::path& folder, const std::set<std::string>& inputs) {
  for (const auto& [file, is_input] : list_tensors(folder, inputs)) {
    if (!is_input) continue;
    throw InputError(
        fmt::format("the sweep reads {}, and --save-tensors writes to that folder; choose another --out, or "
                    "move the file",
                    printable(file.string())));
  }
}

void refuse_tensors_in_the_way(const fs::path& folder, const std::vector<std::string>& backends) {
  for (const auto& [file, is_input] : list_tensors(folder, {})) {
    if (!is_saved_by(backends, file.filename())) continue;
    throw InputError(fmt::format("--save-tensors would replace {}; choose another --out, or pass --force",
                                 printable(file.string())));
  }
}

std::vector<fs::path> earlier_tensors(const fs::path& folder, const std::set<std::string>& inputs) {
  const auto files = list_tensors(folder, inputs);
  if (files.empty()) return {};
  // By the backends and not the rows, since a run that was killed has saved more than its rows name.
  std::vector<std::string> backends;
  try {
    backends = backends_in_config(read_results(folder));
  } catch (const InputError&) {
    return {};
  }
  std::vector<fs::path> saved;
  for (const auto& [file, is_input] : files) {
    if (!is_input && is_saved_by(backends, file.filename())) saved.push_back(file);
  }
  return saved;
}

}  // namespace sdpa
