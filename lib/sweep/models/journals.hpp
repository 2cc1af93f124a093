// What the processes of one run of a program have told, through sdpa_capture/journal.py.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"

namespace sdpa {

struct ProcessJournal {
  std::filesystem::path stem;  ///< Its files are this and an ending.
  std::map<std::string, std::vector<Json>> lines;

  /// In the order in which they came.
  const std::vector<Json>& of_kind(const std::string& kind) const;
};

struct Journals {
  std::vector<ProcessJournal> processes;
  std::map<std::string, double> counters;  ///< Summed over the processes.

  double count(const std::string& name) const;
  /// The counters "`kind`: NAME", by name.
  std::map<std::string, std::int64_t> counts_of(const std::string& kind) const;
  std::int64_t total_of(const std::string& kind) const;
  /// Each text once.
  std::vector<std::string> texts_of(const std::string& kind) const;
  /// Of the time inside its outermost modules, if it has any.
  std::optional<double> attention_share() const;
};

Journals read_journals(const std::filesystem::path& folder);

}  // namespace sdpa
