#include "results/results_csv_gaps.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/figures.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// A word of the id, such as "h8/2": the second number is left out where it equals the first.
struct SizeWord {
  std::string_view prefix;
  const char* first;
  const char* second = nullptr;
};

constexpr std::array<SizeWord, 5> size_words{{{"b", "batch"},
                                              {"h", "heads", "kv_heads"},
                                              {"q", "seq_len"},
                                              {"kv", "kv_len"},
                                              {"d", "head_dim", "value_dim"}}};

}  // namespace

void fill_case_from_id(Json& row) {
  const std::vector<std::string> words = split(row["id"].get<std::string>(), ' ');
  if (words.size() <= size_words.size()) return;
  Json& item = row["case"];
  for (std::size_t i = 0; i < size_words.size(); ++i) {
    const auto& [prefix, first, second] = size_words[i];
    if (!words[i].starts_with(prefix)) return;
    const std::string sizes = words[i].substr(prefix.size());
    const std::size_t slash = sizes.find('/');
    item.emplace(first, sizes.substr(0, slash));
    if (second != nullptr) item.emplace(second, slash == std::string::npos ? sizes : sizes.substr(slash + 1));
  }
  item.emplace("dtype", words[size_words.size()]);
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) continue;
    const std::string name = word.substr(0, equals);
    item.emplace(name == "tensors" ? "tensors_hash" : name, word.substr(equals + 1));
  }
}

void check_no_gaps(const Json& row) {
  if (!row.contains("backend") && !row.contains("status"))
    throw InputError("no backend and no status; remove rows that are not results, such as totals or units");
  std::vector<std::string> missing;
  const auto require = [&](const Json& record, const std::string& key, const std::string& prefix,
                           std::initializer_list<const char*> names) {
    const Json* const part = key.empty() ? &record : (record.contains(key) ? &record[key] : nullptr);
    for (const char* name : names) {
      if (part == nullptr || !part->contains(name)) missing.push_back(prefix + name);
    }
  };
  require(row, "case", "",
          {"batch", "heads", "kv_heads", "seq_len", "kv_len", "head_dim", "value_dim", "dtype"});
  if (row.contains("timing")) {
    require(row, "timing", "", {"mean_ms", "median_ms", "min_ms", "p95_ms"});
    if (const auto interval = row["timing"].find("ci95_ms"); interval != row["timing"].end()) {
      if (interval->at(0).is_null()) missing.emplace_back("ci95_low_ms");
      if (interval->size() < 2) missing.emplace_back("ci95_high_ms");
    }
  }
  require(row, "", "", {"flops", "bytes"});
  for (const JudgedTensor& tensor : judged_tensors()) {
    const Json::json_pointer place(tensor.place);
    const std::string_view prefix = tensor.prefix;
    const bool is_due =
        row.contains("gradient_deviation") && (row.contains("/case/embed_dim"_json_pointer)
                                                   ? prefix == "dx_"
                                                   : prefix == "dq_" || prefix == "dk_" || prefix == "dv_");
    if (is_due || row.contains(place))
      require(row.value(place, Json::object()), "", tensor.prefix,
              {"non_finite", "rows_checked", "rows_total"});
  }
  if (!missing.empty()) {
    throw InputError(fmt::format("no value for {}; keep {} from the original file", join(missing, ", "),
                                 missing.size() == 1 ? "that column" : "those columns"));
  }
}

}  // namespace sdpa
