// results.csv: the rows of results.json, flat and without samples.
#pragma once

#include <string>
#include <string_view>

#include "results/results.hpp"

namespace sdpa {

std::string results_to_csv(const Results& results);

/// Also reads what a spreadsheet made of the file: semicolons or tabs, decimal commas, lines above the
/// header, empty rows, and columns moved, added or removed. The file holds no environment and no config.
/// Throws an InputError that starts with `origin` and gives the line and the column.
Results results_from_csv(std::string_view text, std::string_view origin);

/// Throws an InputError unless the start of a file has our header.
void check_csv_start(std::string_view start, std::string_view origin);

}  // namespace sdpa
