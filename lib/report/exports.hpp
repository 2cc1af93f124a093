// The formats of `export`. A new one is a function from results to text, and a line in exports.cpp.
#pragma once

#include <string>
#include <vector>

#include "results/results.hpp"

namespace sdpa {

struct ExportFormat {
  std::string name;
  std::string (*render)(const Results& results);
};

const std::vector<ExportFormat>& export_formats();

}  // namespace sdpa
