#include "app/figure_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/charts/png.hpp"
#include "report/messages.hpp"
#include "results/read_results.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "sweep/filter.hpp"

namespace sdpa::app {

namespace {

void keep_matching_rows(std::vector<NamedResults>& runs, const std::string& pattern) {
  std::vector<Case> cases;
  std::set<std::string> keys;
  for (const NamedResults& run : runs) {
    for (const Row& row : run.results.rows) {
      if (keys.insert(case_key(row.item)).second) cases.push_back(row.item);
    }
  }
  keep_matching_cases(cases, pattern);
  keys.clear();
  for (const Case& item : cases) keys.insert(case_key(item));
  for (NamedResults& run : runs)
    std::erase_if(run.results.rows, [&](const Row& row) { return !keys.contains(case_key(row.item)); });
}

}  // namespace

std::filesystem::path figure_path(const std::string& path, const std::vector<std::string>& extensions) {
  std::error_code ignored;
  if (std::ranges::count(extensions, lowercase(std::filesystem::path(path).extension().string())) == 0 &&
      !std::filesystem::is_other(path, ignored))
    throw InputError(
        fmt::format("got {}, expected a name that ends in {}", in_quotes(path), join(extensions, " or ")));
  return path;
}

std::filesystem::path output_folder(const std::string& given) {
  if (given.empty()) reject(given, "a folder");
  const std::string extension = lowercase(std::filesystem::path(given).extension().string());
  std::error_code ignored;
  if (std::ranges::count(std::array{".csv", ".json", ".html", ".md", ".png", ".svg", ".txt"}, extension) ==
          0 ||
      std::filesystem::is_directory(given, ignored))
    return given;
  throw InputError(
      fmt::format("got {}, expected a folder, such as {}, which gets results.json and results.csv. `export`, "
                  "`report` and `plot` "
                  "make other files from it",
                  in_quotes(given), in_quotes(std::filesystem::path(given).replace_extension().string())));
}

void FigureFiles::add_arguments(Arguments& arguments, const std::vector<std::string>& extensions) {
  example_ = "FILE" + extensions[0];
  arguments.values("results", "RESULTS", "Results folders, or their JSON or CSV",
                   [this](const std::string& path) { inputs_.push_back(path); });
  arguments.value("--out", example_, "The file to write",
                  [this, extensions](const std::string& path) { output_ = figure_path(path, extensions); });
  arguments.value("--title", "TEXT", "The title, in place of our own",
                  [this](const std::string& text) { title_ = text; });
  arguments.value("--filter", "REGEX", "Only the cases whose name or id it matches",
                  [this](const std::string& pattern) { filter_ = pattern; });
}

void FigureFiles::require_output() const {
  if (output_.empty()) throw InputError(fmt::format("--out {} is required", example_));
}

std::vector<NamedResults> FigureFiles::read() const {
  // As in `results/*`, where `check` leaves its folder among the runs.
  std::vector<std::string> inputs = inputs_;
  std::erase_if(inputs, [&](const std::filesystem::path& path) {
    std::error_code ignored;
    return inputs_.size() > 1 && path.filename() == "check" && is_directory(path, ignored) &&
           !exists(path / "results.json", ignored) && !exists(path / "results.csv", ignored);
  });
  std::vector<NamedResults> runs = read_named_results(inputs);
  if (filter_) keep_matching_rows(runs, *filter_);
  for (const NamedResults& run : runs) {
    if (!run.results.complete)
      warn(fmt::format("{} did not finish, so rows may be missing", printable(run.label)));
  }
  return runs;
}

void write_figure(const std::filesystem::path& path, const std::string& content) {
  // If this fails, so does the writing, with the reason.
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  replace_file(path, lowercase(path.extension().string()) == ".png" ? charts::png_of(content) : content);
  note(fmt::format("Wrote {}", printable(path.string())));
}

}  // namespace sdpa::app
