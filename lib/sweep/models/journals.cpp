#include "sweep/models/journals.hpp"

#include <algorithm>
#include <fstream>
#include <set>

namespace sdpa {

const std::vector<Json>& ProcessJournal::of_kind(const std::string& kind) const {
  static const std::vector<Json> none;
  const auto found = lines.find(kind);
  return found == lines.end() ? none : found->second;
}

double Journals::count(const std::string& name) const {
  const auto found = counters.find(name);
  return found == counters.end() ? 0 : found->second;
}

std::map<std::string, std::int64_t> Journals::counts_of(const std::string& kind) const {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [name, value] : counters) {
    if (name.starts_with(kind + ": "))
      counts[name.substr(kind.size() + 2)] = static_cast<std::int64_t>(value);
  }
  return counts;
}

std::int64_t Journals::total_of(const std::string& kind) const {
  std::int64_t total = 0;
  for (const auto& [name, value] : counts_of(kind)) total += value;
  return total;
}

std::vector<std::string> Journals::texts_of(const std::string& kind) const {
  std::vector<std::string> texts;
  for (const ProcessJournal& process : processes) {
    for (const Json& line : process.of_kind(kind)) {
      if (std::ranges::count(texts, line.get<std::string>()) == 0) texts.push_back(line);
    }
  }
  return texts;
}

std::optional<double> Journals::attention_share() const {
  if (count("seconds") <= 0 || count("attention seconds") <= 0) return std::nullopt;
  return std::min(count("attention seconds") / count("seconds"), 1.0);
}

Journals read_journals(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".journal") paths.insert(entry.path());
  }
  Journals journals;
  for (std::filesystem::path path : paths) {
    std::ifstream file(path);
    ProcessJournal& process = journals.processes.emplace_back(path.replace_extension());
    // A last line without its end was being written when the program died.
    for (std::string line; std::getline(file, line) && !file.eof();) {
      Json entry = parse_json(line, "the program's journal");
      process.lines[entry.at(0)].push_back(std::move(entry.at(1)));
    }
    std::ifstream counts(path += ".counts", std::ios::binary);
    for (const Json& name : process.of_kind("counter")) {
      if (double value = 0; counts.read(reinterpret_cast<char*>(&value), sizeof value))
        journals.counters[name] += value;
    }
  }
  return journals;
}

}  // namespace sdpa
