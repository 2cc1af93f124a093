#include "sweep/models/captured_calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <set>

namespace sdpa {
namespace {

std::string key_without(Json item, std::initializer_list<const char*> fields) {
  for (const char* field : fields) item.erase(field);
  return dump_json(item);
}

double work_of(const Json& item) { return item["seq_len"].get<double>() * item["kv_len"].get<double>(); }

void merge_into_one(const std::vector<Json*>& group) {
  std::int64_t calls = 0;
  double work = 0;
  for (const Json* item : group) {
    calls += item->at("calls").get<std::int64_t>();
    work += item->at("calls").get<double>() * work_of(*item);
  }
  const Json* const kept = std::ranges::min(group, {}, [&](const Json* item) {
    return std::abs(work_of(*item) - work / static_cast<double>(calls));
  });
  for (Json* item : group) (*item)["calls"] = item == kept ? calls : 0;
}

}  // namespace

CapturedCalls read_captured_calls(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> journals;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".calls") journals.insert(entry.path());
  }
  CapturedCalls captured;
  std::map<std::string, std::size_t> places;
  std::vector<std::int64_t> counts;
  for (const std::filesystem::path& journal : journals) {
    std::vector<std::size_t> own_places;
    std::ifstream file(journal);
    // A last line without its end was being written when the program died.
    for (std::string line; std::getline(file, line) && !file.eof();) {
      Json entry = parse_json(line, journal.string());
      if (entry.is_string()) {
        if (std::ranges::count(captured.notes, entry.get<std::string>()) == 0)
          captured.notes.push_back(entry);
      } else if (entry.is_array()) {
        captured.python = entry.at(0);
        captured.on_cuda |= entry.at(1) == "cuda";
      } else if (entry.is_number()) {
        ++counts[own_places.at(entry.get<std::size_t>())];
      } else {
        const auto [place, is_new] = places.try_emplace(key_without(entry, {"tensors"}), counts.size());
        if (is_new) {
          captured.cases.push_back(std::move(entry));
          counts.push_back(0);
        }
        ++counts[own_places.emplace_back(place->second)];
      }
    }
  }
  for (std::size_t i = 0; i < counts.size(); ++i) captured.cases[i]["calls"] = counts[i];
  return captured;
}

std::size_t merge_lengths(std::vector<Json>& cases, std::size_t most) {
  std::map<std::string, std::vector<Json*>> kinds;
  for (Json& item : cases) {
    const std::string form = fmt::format("{}{}", item["seq_len"] == 1, item["seq_len"] == item["kv_len"]);
    kinds[form + key_without(item, {"seq_len", "kv_len", "calls", "tensors"})].push_back(&item);
  }
  for (const auto& [key, kind] : kinds) {
    if (kind.size() <= most) continue;
    // Time is nearly linear in the work over a factor of two, so the mean stands for the group.
    std::map<int, std::vector<Json*>> octaves;
    for (Json* item : kind) octaves[std::ilogb(work_of(*item))].push_back(item);
    for (const auto& [octave, group] : octaves) merge_into_one(group);
  }
  return std::erase_if(cases, [](const Json& item) { return item["calls"] == 0; });
}

void keep_tensors(std::vector<Json>& cases, const std::filesystem::path& from,
                  const std::filesystem::path& folder) {
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Json& item = cases[i];
    if (!item.contains("tensors")) continue;
    const std::string name = fmt::format("tensors/call-{:03}.safetensors", i + 1);
    std::filesystem::create_directories(folder / "tensors");
    std::filesystem::rename(from / item["tensors"].get<std::string>(), folder / name);
    item["tensors"] = name;
    item["tensors_layout"] = "bhsd";
    item.erase("mask");
  }
}

}  // namespace sdpa
