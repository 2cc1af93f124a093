// The inputs and the output file of `plot`, `report` and `history`.
#pragma once

#include <filesystem>

#include "app/command.hpp"
#include "results/results.hpp"

namespace sdpa::app {

/// Refuses any other extension.
std::filesystem::path figure_path(const std::string& path, const std::vector<std::string>& extensions);
/// Creates the folder if need be. For a name that ends in .png, the content is SVG.
void write_figure(const std::filesystem::path& path, const std::string& content);

class FigureFiles {
 public:
  /// The first extension is the usual one. Any other is refused, which also keeps --out off a results file.
  void add_arguments(Arguments& arguments, const std::vector<std::string>& extensions);

  bool has_output() const { return !output_.empty(); }
  void require_output() const;
  /// Empty unless --title was given.
  const std::string& title() const { return title_; }
  /// With the rows that --filter leaves.
  std::vector<NamedResults> read() const;
  void write(const std::string& content) const { write_figure(output_, content); }

 private:
  std::vector<std::string> inputs_;
  std::filesystem::path output_;
  std::string example_;
  std::string title_;
  std::optional<std::string> filter_;
};

/// Throws an InputError for a name that was surely meant as a file's.
std::filesystem::path output_folder(const std::string& given);

}  // namespace sdpa::app
