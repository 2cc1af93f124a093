#pragma once

#include <filesystem>

#include "results/results.hpp"

namespace sdpa {

// The files of a results folder. The journal has one row on each line, and goes when the run ends in order.
constexpr const char* results_json_name = "results.json";
constexpr const char* results_csv_name = "results.csv";
constexpr const char* journal_name = "journal.jsonl";

/// From a results folder, its JSON or its CSV. An unfinished run's JSON is completed from the journal beside
/// it.
Results read_results(const std::filesystem::path& path);

/// Each is labelled with as little of its path as tells it from the others.
std::vector<NamedResults> read_named_results(const std::vector<std::string>& paths);

}  // namespace sdpa
