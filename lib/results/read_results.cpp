#include "results/read_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "results/provenance.hpp"
#include "results/ranking.hpp"
#include "results/results_csv.hpp"
#include "results/results_json.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/private_text.hpp"

namespace sdpa {
namespace {

void add_journalled_rows(const std::filesystem::path& journal, Results& results) {
  std::error_code ignored;
  if (!std::filesystem::exists(journal, ignored)) return;
  std::ifstream file(journal, std::ios::binary);
  if (!file) throw_file_error("read", journal);

  const auto key_of = [](const Row& row) {
    return fmt::format("{}\n{}\n{}", row.index, row.backend, case_key(row));
  };
  std::set<std::string> known;
  for (const Row& row : results.rows) known.insert(key_of(row));
  std::size_t number = 0;
  // A last line without its end was being written when the run died.
  for (std::string line; std::getline(file, line) && !file.eof();) {
    try {
      Row row = row_from_json(parse_json(line, fmt::format("line {}", ++number)));
      if (known.insert(key_of(row)).second) results.rows.push_back(std::move(row));
    } catch (const InputError& error) {
      if (const std::string& version = results.environment.sdpa_bench; is_newer_release(version)) {
        throw InputError(fmt::format("{}: {}\nIt was {}", printable(journal.string()), error.what(),
                                     upgrade_advice(version)));
      }
      // After a power cut, the end of a file can hold anything.
      if (file.peek() == EOF) break;
      throw InputError(fmt::format("{} is damaged: {}", printable(journal.string()), error.what()));
    }
  }
  std::ranges::stable_sort(results.rows, {}, &Row::index);
}

bool looks_like_json(const std::filesystem::path& path, std::string_view text) {
  const std::string extension = lowercase(path.extension().string());
  if (extension == ".json" || extension == ".csv") return extension == ".json";
  return trim(text).find_first_of("{[/") == 0;
}

}  // namespace

Results read_results(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::filesystem::path file = is_folder ? path / results_json_name : path;
  std::string text = read_text_file(file, INT64_MAX, [&](std::string_view start) {
    if (!looks_like_json(file, start)) return check_csv_start(start, file.string());
    // A tool may have put the rows before the format's name.
    const auto has = [&](std::string_view word) { return start.find(word) != std::string_view::npos; };
    if (!has("sdpa-bench/results") && !(has(R"("results")") && has(R"("backend")") && has(R"("head_dim")")))
      throw InputError(printable(file.string()) +
                       R"(: not a results file: it lacks "format": "sdpa-bench/results")");
  });
  if (!looks_like_json(file, text)) return results_from_csv(text, file.string());

  Results results = results_from_json(std::move(text), file.string());
  if (!results.complete && file.filename() == results_json_name) {
    add_journalled_rows(file.parent_path() / journal_name, results);
  }
  return results;
}

std::vector<NamedResults> read_named_results(const std::vector<std::string>& paths) {
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    std::error_code ignored;
    std::filesystem::path place = std::filesystem::absolute(path, ignored).lexically_normal();
    if (!place.has_filename() || place.stem() == "results") place = place.parent_path();
    names.push_back(shareable_path(place) == "~" ? "~" : place.filename().string());
  }
  std::map<std::string, int> uses_of_name, uses_of_path;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    ++uses_of_name[names[i]];
    ++uses_of_path[shareable_path(paths[i])];
  }
  std::vector<NamedResults> runs;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    std::string label = uses_of_name[names[i]] == 1 ? names[i] : shareable_path(paths[i]);
    if (uses_of_name[names[i]] > 1 && uses_of_path[label] > 1) label += fmt::format(" ({})", i + 1);
    runs.push_back({std::move(label), read_results(paths[i])});
  }
  return runs;
}

}  // namespace sdpa
