#include "sweep/models/captured_calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/text.hpp"

namespace sdpa {
namespace {

double work_of(const Json& fields) {
  if (!fields.contains("ragged")) return fields["seq_len"].get<double>() * fields["kv_len"].get<double>();
  const Json& queries = fields["ragged"]["seq_lens"];
  double work = 0;
  for (std::size_t i = 0; i < queries.size(); ++i)
    work += queries[i].get<double>() * fields["ragged"]["kv_lens"][i].get<double>();
  return work / static_cast<double>(queries.size());
}

std::string kind_of_call(Json fields) {
  const std::string form = fmt::format("{}{}{}", fields["seq_len"] == 1,
                                       fields["seq_len"] == fields["kv_len"], fields.contains("ragged"));
  for (const char* length : {"seq_len", "kv_len", "ragged"}) fields.erase(length);
  return form + dump_json(fields);
}

void merge_into_one(const std::vector<CapturedCase*>& group) {
  CapturedCase merged;
  double work = 0;
  for (CapturedCase* item : group) {
    work += static_cast<double>(item->calls) * work_of(item->fields);
    merged.calls += std::exchange(item->calls, 0);
    std::ranges::move(item->samples, std::back_inserter(merged.samples));
  }
  CapturedCase& kept = *std::ranges::min(group, {}, [&](const CapturedCase* item) {
    return std::abs(work_of(item->fields) - work / static_cast<double>(merged.calls));
  });
  merged.fields = kept.fields;
  kept = std::move(merged);
}

/// Of each layer, the one nearest to the case in its work.
std::vector<const TensorSample*> one_for_each_layer(const CapturedCase& item) {
  const auto distance = [&](const TensorSample& sample) {
    return std::abs(work_of(sample.fields) - work_of(item.fields));
  };
  std::vector<const TensorSample*> chosen;
  for (const TensorSample& sample : item.samples) {
    const auto same = std::ranges::find(chosen, sample.layer, &TensorSample::layer);
    if (same == chosen.end()) {
      chosen.push_back(&sample);
    } else if (distance(sample) < distance(**same)) {
      *same = &sample;
    }
  }
  return chosen;
}

}  // namespace

std::vector<CapturedCase> captured_cases(const Journals& journals) {
  std::vector<CapturedCase> cases;
  std::map<std::string, std::size_t> places;
  for (const ProcessJournal& process : journals.processes) {
    std::vector<std::size_t> own_places;
    for (const Json& fields : process.of_kind("case")) {
      const auto [place, is_new] = places.try_emplace(dump_json(fields), cases.size());
      if (is_new) cases.push_back({fields});
      own_places.push_back(place->second);
    }
    for (const Json& number : process.of_kind("call")) ++cases[own_places.at(number)].calls;
    for (const Json& sample : process.of_kind("sample")) {
      CapturedCase& item = cases[own_places.at(sample.at("case"))];
      // One that had to make room is gone.
      if (const auto file = process.stem.parent_path() / sample.at("file").get<std::string>(); exists(file))
        item.samples.push_back({item.fields, sample.at("layer"), file});
    }
  }
  std::erase_if(cases, [](const CapturedCase& item) { return item.calls == 0; });
  return cases;
}

std::size_t merge_lengths(std::vector<CapturedCase>& cases, std::size_t most) {
  std::map<std::string, std::vector<CapturedCase*>> kinds;
  for (CapturedCase& item : cases) kinds[kind_of_call(item.fields)].push_back(&item);
  for (const auto& [key, kind] : kinds) {
    std::size_t count = 0;
    for (const CapturedCase* item : kind) count += std::max<std::size_t>(one_for_each_layer(*item).size(), 1);
    if (count <= most) continue;
    // Time is nearly linear in the work over a factor of two, so the mean stands for the group.
    std::map<int, std::vector<CapturedCase*>> octaves;
    for (CapturedCase* item : kind) octaves[std::ilogb(work_of(item->fields))].push_back(item);
    for (const auto& [octave, group] : octaves) merge_into_one(group);
  }
  return std::erase_if(cases, [](const CapturedCase& item) { return item.calls == 0; });
}

CapturedSweep sweep_cases(const std::vector<CapturedCase>& cases) {
  CapturedSweep sweep;
  for (const CapturedCase& item : cases) {
    const std::vector<const TensorSample*> layers = one_for_each_layer(item);
    if (layers.empty()) sweep.cases.emplace_back(item.fields)["calls"] = item.calls;
    const std::int64_t count = std::ssize(layers);
    for (std::int64_t layer = 0; layer < count; ++layer) {
      const std::string name = fmt::format("tensors/call-{:03}.safetensors", sweep.files.size() + 1);
      sweep.files[name] = layers[layer]->file;
      Json& fields = sweep.cases.emplace_back(layers[layer]->fields);
      fields.erase("mask");  // The file tells its kind.
      fields["calls"] = item.calls / count + (layer < item.calls % count ? 1 : 0);
      fields["tensors"] = name;
      fields["tensors_layout"] = "bhsd";
    }
  }
  return sweep;
}

std::vector<std::filesystem::path> captured_tensor_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "tensors", ignored)) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() == ".safetensors" && stem.starts_with("call-") &&
        parse_integer(stem.substr(5)))
      files.push_back(entry.path());
  }
  return files;
}

}  // namespace sdpa
