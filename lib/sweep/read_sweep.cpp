#include "sweep/read_sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/encodings/json.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "sweep/filter.hpp"
#include "sweep/presets.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t largest_file = std::int64_t{16} << 20;
constexpr double most_cases = 1'000'000;
constexpr double most_expanded_bytes = 256 << 20;

/// What other tools call our fields.
std::string_view usual_name(std::string_view key) {
  static const std::map<std::string_view, std::string_view> names{
      {"is_causal", "causal"},        {"attn_mask", "mask"},        {"dropout_p", "dropout"},
      {"num_heads", "heads"},         {"num_kv_heads", "kv_heads"}, {"num_key_value_heads", "kv_heads"},
      {"q_len", "seq_len"},           {"length", "seq_len"},        {"sequence_length", "seq_len"},
      {"head_size", "head_dim"},      {"softmax_scale", "scale"},   {"sliding_window", "window_left"},
      {"kv_cache_dtype", "kv_dtype"}, {"cache_type", "kv_dtype"},   {"attention_chunk_size", "chunk_size"},
      {"lse", "return_lse"},          {"iters", "iterations"},      {"repeats", "repetitions"}};
  const auto found = names.find(key);
  return found == names.end() ? key : found->second;
}

std::vector<std::string> setting_names(bool in_timing) {
  std::vector<std::string> names;
  for (const Setting& setting : sweep_settings()) {
    if (setting.in_timing == in_timing) names.emplace_back(setting.name);
  }
  return names;
}

std::vector<std::string> top_level_keys() {
  std::vector<std::string> keys = setting_names(false);
  keys.insert(keys.end(), {"timing", "cases", "$schema"});
  std::ranges::copy(case_field_names(), std::back_inserter(keys));
  return keys;
}

std::string path_of_member(const std::string& path, const std::string& key) {
  return (path.empty() ? "" : path + ".") + printable(key.substr(0, 80));
}

std::string advice_on_key(const std::string& key, const std::vector<std::string>& accepted) {
  if (key == "plugin" || key == "plugins") return "A sweep file never names code to load: use --plugin";
  if (key == "mask_mod") return "A sweep file never names code to load: use --mask-mod";
  if (const Setting* setting = find_setting(key))
    return setting->in_timing ? "It belongs in the top level's \"timing\"" : "It belongs at the top level";
  return suggest(usual_name(key), accepted);
}

/// All at once, so that one more try is enough. A key that is misspelt in many cases is named for the first.
void refuse_unknown_keys(const Json& root) {
  constexpr std::size_t most_named = 20;
  std::vector<std::string> faults;
  std::set<std::string> named, lists;
  const auto look = [&](const Json& object, const std::string& path,
                        const std::vector<std::string>& accepted) {
    for (auto member = object.begin(); object.is_object() && member != object.end(); ++member) {
      const std::string key = lowercase(trim(member.key()));
      if (faults.size() == most_named || std::ranges::count(accepted, key) > 0 || !named.insert(key).second)
        continue;
      std::string advice = advice_on_key(key, accepted);
      if (const std::size_t list = advice.find("Accepted: ");
          list != std::string::npos && !lists.insert(advice.substr(list)).second)
        advice.resize(list);
      faults.emplace_back(
          trim(fmt::format("{}: unknown key. {}", path_of_member(path, member.key()), advice)));
    }
  };
  look(root, "", top_level_keys());
  const std::vector<std::string> fields = case_field_names();
  for (auto member = root.begin(); root.is_object() && member != root.end(); ++member) {
    const std::string key = lowercase(trim(member.key()));
    if (key == "timing") look(*member, path_of_member("", member.key()), setting_names(true));
    for (std::size_t i = 0; key == "cases" && member->is_array() && i < member->size(); ++i)
      look((*member)[i], fmt::format("cases[{}]", i), fields);
  }
  if (!faults.empty()) throw InputError(join(faults, "\n"));
}

/// Visits the members under their names in lower case, with their paths.
void for_each_member(const Json& object, const std::string& path,
                     const std::function<void(const std::string&, const Json&, const std::string&)>& visit) {
  if (!object.is_object()) {
    throw InputError(fmt::format("{}: got {} {}, expected an object in braces",
                                 path.empty() ? "the top level" : path, object.is_array() ? "an" : "a",
                                 object.type_name()));
  }
  std::set<std::string> seen;
  for (const auto& [written, value] : object.items()) {
    const std::string key = lowercase(trim(written));
    const std::string member_path = path_of_member(path, written);
    if (!seen.insert(key).second)
      throw InputError(fmt::format("{}: duplicate key \"{}\"; keep one of the two", member_path, key));
    visit(key, value, member_path);
  }
}

template <typename Step>
auto at(const std::string& path, const Step& step) {
  try {
    return step();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
}

GridField read_field(const std::string& key, const Json& value, const std::string& path) {
  // One list of lengths is one value, and a list of such lists is a sweep.
  const bool is_lengths = key == "documents" && std::ranges::none_of(value, &Json::is_array);
  GridField field{.path = path, .is_list = value.is_array() && !is_lengths};
  const auto read = [&](const Json& one) { return field_from_json(one, key); };
  if (!field.is_list) field.values.push_back(at(path, [&] { return read(value); }));
  for (std::size_t i = 0; field.is_list && i < value.size(); ++i) {
    field.values.push_back(at(fmt::format("{}[{}]", path, i), [&] { return read(value[i]); }));
  }
  if (field.values.empty()) throw InputError(path + ": the list is empty, which would leave no case");
  return field;
}

void read_setting(Sweep& sweep, const std::string& key, const Json& value, const std::string& path) {
  at(path, [&] {
    if (value.is_null()) return;
    if (key != "backends" || !value.is_array()) return find_setting(key)->set(sweep, field_from_json(value));
    std::vector<std::string> names;
    for (const Json& name : value) names.push_back(to_text(field_from_json(name)));
    find_setting(key)->set(sweep, join(names, ","));
  });
}

void read_timing(Sweep& sweep, const Json& timing, const std::string& timing_path) {
  bool has_warmup_ms = false;
  for_each_member(timing, timing_path,
                  [&](const std::string& key, const Json& value, const std::string& path) {
                    read_setting(sweep, key, value, path);
                    has_warmup_ms = has_warmup_ms || (key == "warmup_ms" && !value.is_null());
                  });
  // As `--warmup 0` does.
  if (sweep.timing.warmup == 0 && !has_warmup_ms) sweep.timing.warmup_ms = 0;
}

CaseGrid read_entry(const Json& entry, std::size_t index, const CaseGrid& defaults) {
  CaseGrid grid{fmt::format("cases[{}]", index), {}};
  for_each_member(entry, grid.path, [&](const auto& key, const Json& value, const auto& path) {
    grid.fields[key] = read_field(key, value, path);
  });
  for (const auto& [key, field] : defaults.fields) {
    if (const auto [added, is_new] = grid.fields.try_emplace(key, field); is_new)
      added->second.is_default = true;
  }
  return grid;
}

bool has_matching_name(const CaseGrid& grid, const std::string& filter) {
  const auto found = grid.fields.find("name");
  return found != grid.fields.end() && std::ranges::any_of(found->second.values, [&](const FieldValue& name) {
           return name_matches(to_text(name), filter);
         });
}

/// One at a time, since each has a copy of the defaults.
void for_each_grid(const Json* entries, const CaseGrid& defaults, const CaseGrid& overrides,
                   const std::function<void(const CaseGrid&)>& visit) {
  const auto visit_overridden = [&](CaseGrid grid) {
    for (const auto& [key, field] : overrides.fields) grid.fields[key] = field;
    list_all_caches(grid);
    visit(grid);
  };
  if (entries == nullptr) return visit_overridden(defaults);
  if (!entries->is_array() || entries->empty())
    throw InputError("cases: expected a list of at least one object");
  std::vector<bool> is_named(entries->size());
  for (std::size_t index = 0; overrides.filter && index < entries->size(); ++index)
    is_named[index] = has_matching_name(read_entry((*entries)[index], index, defaults), *overrides.filter);
  const bool picks_by_name = std::ranges::count(is_named, true) > 0;
  for (std::size_t index = 0; index < entries->size(); ++index) {
    try {
      visit_overridden(read_entry((*entries)[index], index, defaults));
    } catch (const CaseError&) {
      if (!picks_by_name || is_named[index]) throw;
    }
  }
}

void read_cases(Sweep& sweep, const Json* entries, const CaseGrid& defaults, const CaseGrid& overrides,
                const std::filesystem::path& folder) {
  double count = 0;
  double bytes = 0;
  for_each_grid(entries, defaults, overrides, [&](const CaseGrid& grid) {
    count += case_count(grid);
    bytes += expanded_bytes(grid);
    if (count > most_cases) {
      throw InputError(
          fmt::format("the lists multiply to at least {:.0f} cases; the limit is 1,000,000", count));
    }
    if (bytes > most_expanded_bytes)
      throw InputError("the cases' names and lengths expand past the limit of 256 MiB");
  });

  std::unordered_map<std::string, std::size_t> seen;
  std::int64_t repeats = 0;
  std::set<std::string> warnings;
  for_each_grid(entries, defaults, overrides, [&](const CaseGrid& grid) {
    std::unordered_set<std::size_t> from_this_grid;
    expand(
        grid, folder,
        [&](Case item) {
          const auto [first, is_new] = seen.try_emplace(case_key(item), sweep.cases.size());
          if (!from_this_grid.insert(first->second).second) {
            // A list of caches may well have the dtype twice, by its name and as the default.
            const bool is_default_cache = (grid.fields.contains("kv_dtype") && !item.problem.kv_dtype) ||
                                          (grid.fields.contains("v_dtype") && !item.problem.v_dtype);
            repeats += is_default_cache ? 0 : 1;
          } else if (is_new) {
            sweep.cases.push_back(std::move(item));
          } else {
            // As when an override makes two of a model's calls alike. A plain repeat counts once.
            std::int64_t& calls = sweep.cases[first->second].calls;
            if (calls > 1 || grid.fields.contains("calls")) calls += std::min(item.calls, INT64_MAX - calls);
            ++repeats;
          }
        },
        warnings);
  });
  sweep.warnings.assign(warnings.begin(), warnings.end());
  if (repeats > 0) {
    sweep.warnings.push_back(fmt::format(
        "{} of the cases repeat an earlier one, and run once; another name keeps one apart", repeats));
  }
}

Sweep read_root(const Json& root, const std::filesystem::path& folder, const CaseGrid& overrides) {
  refuse_unknown_keys(root);
  Sweep sweep;
  CaseGrid defaults;
  const Json* entries = nullptr;
  for_each_member(root, "", [&](const std::string& key, const Json& value, const std::string& path) {
    if (key == "cases") {
      entries = &value;
    } else if (key == "timing") {
      read_timing(sweep, value, path);
    } else if (find_setting(key) != nullptr) {
      read_setting(sweep, key, value, path);
    } else if (key != "$schema") {
      defaults.fields[key] = read_field(key, value, path);
    }
  });
  read_cases(sweep, entries, defaults, overrides, folder);
  if (!overrides.fields.empty()) sweep.attention_share.reset();  // They are no longer the program's calls.
  return sweep;
}

}  // namespace

Sweep parse_sweep(std::string text, std::string_view origin, const std::filesystem::path& folder,
                  const CaseGrid& overrides) {
  // A key and a colon, a comment or the start of a document.
  const std::string_view first_line = trim(text).substr(0, trim(text).find_first_of("{[/\"\n"));
  if (first_line.starts_with('#') || first_line.starts_with("---") ||
      first_line.find(':') != std::string_view::npos) {
    throw InputError(
        fmt::format("{}: a sweep file is JSON, and this looks like YAML. Convert it with:\n  python3 -c "
                    "'import json, sys, yaml; "
                    "json.dump(yaml.safe_load(sys.stdin), sys.stdout)' < {} > sweep.json",
                    printable(origin), printable(shell_word(std::string(origin)))));
  }
  const Json root = parse_json(std::move(text), origin);
  return at(printable(origin), [&] { return read_root(root, folder, overrides); });
}

Sweep default_sweep() {
  const Preset& quick = *std::ranges::find(presets(), "quick", &Preset::name);
  return parse_sweep(std::string(quick.text), quick.name, ".");
}

Sweep sweep_of(const CaseGrid& grid) {
  Sweep sweep;
  read_cases(sweep, nullptr, grid, {}, ".");
  return sweep;
}

Sweep read_sweep(const std::string& config, const CaseGrid& overrides) {
  if (config == "-") return parse_sweep(read_standard_input(largest_file), "standard input", ".", overrides);
  std::error_code error;
  // As `capture` leaves it.
  if (const auto inner = std::filesystem::path(config) / "sweep.json";
      std::ranges::count(presets(), lowercase(config), &Preset::name) == 0 && is_regular_file(inner, error)) {
    return read_sweep(inner, overrides);
  }
  const auto status = std::filesystem::status(config, error);
  if (!exists(status) || is_directory(status)) {
    std::vector<std::string> names;
    for (const Preset& preset : presets()) {
      if (preset.name == lowercase(config))
        return parse_sweep(std::string(preset.text), preset.name, ".", overrides);
      names.emplace_back(preset.name);
    }
    if (status.type() == std::filesystem::file_type::not_found) {
      throw InputError(
          fmt::format("{} is neither a file nor a preset. {}", in_quotes(config), suggest(config, names)));
    }
  }
  return parse_sweep(read_text_file(config, largest_file), config,
                     std::filesystem::path(config).parent_path(), overrides);
}

}  // namespace sdpa
