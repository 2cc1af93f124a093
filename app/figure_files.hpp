// The inputs and the output file of `plot` and `report`.
#pragma once

#include <filesystem>

#include "app/command.hpp"
#include "results/results.hpp"

namespace sdpa::app {

class FigureFiles {
 public:
  /// The first extension is the usual one. Any other is refused, which also keeps --out off a results file.
  void add_arguments(Arguments& arguments, const std::vector<std::string>& extensions);

  /// Checks that --out was given.
  std::vector<NamedResults> read() const;
  /// Creates the folder if need be.
  void write(const std::string& content) const;

 private:
  std::vector<std::string> inputs_;
  std::filesystem::path output_;
  std::string example_;
};

}  // namespace sdpa::app
