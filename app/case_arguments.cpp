#include "app/case_arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

std::vector<FieldValue> values_in(std::string_view field, const std::string& text) {
  if (field == "name") return {text};
  const bool is_compound = field == "ragged" || field == "block_sparsity" || field == "documents";
  if (is_compound && trim(text).starts_with(field == "documents" ? '[' : '{'))
    return {field_from_json(parse_json(text, "its JSON"), field)};
  std::error_code ignored;
  const bool is_one_file = field == "tensors" && std::filesystem::exists(text, ignored);
  std::vector<FieldValue> values;
  for (const std::string& word : is_one_file ? std::vector{text} : split(text, ',')) {
    if (field == "tensors") {
      values.emplace_back(
          std::filesystem::absolute(word).string());  // And so not relative to the sweep file.
    } else if (lowercase(word) == "null") {
      values.emplace_back();
    } else {
      values.emplace_back(word);
    }
  }
  if (values.empty()) reject(text, "a value, or several with commas");
  // As in 1,024, which would otherwise run as the lengths 1 and 24.
  for (const FieldValue& value : std::span(values).subspan(1)) {
    const std::string word = to_text(value);
    if (word.size() == 3 && word[0] == '0' && word.find_first_not_of("0123456789") == std::string::npos)
      reject(text, "numbers without thousands separators, since commas separate values");
  }
  if (field == "documents" && text.find('+') == std::string::npos) return {join(split(text, ','), "+")};
  return values;
}

bool is_choice_of(const CaseField& field, const std::string& text) {
  try {
    Case item;
    for (const std::string& word : split(text, ',')) field.set(item, word);
    return !text.empty();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void CaseArguments::add_field(Arguments& arguments, const CaseField& field) {
  std::string flag = "--" + std::string(field.name);
  std::ranges::replace(flag, '_', '-');
  const auto read = [this, &field, flag](const std::string& text) {
    GridField& given = fields_.fields[std::string(field.name)];
    given.path = flag;
    std::ranges::copy(values_in(field.name, text), std::back_inserter(given.values));
  };
  const bool is_switch = std::holds_alternative<bool>(field.get({}));
  std::string help(field.help);
  if (!field.words.empty()) help += ". Values: " + join(field.words, ", ");
  if (is_switch) {
    arguments.switch_with_value(flag, help + "; alone, it is true", read,
                                std::bind_front(is_choice_of, field));
  } else if (field.name == "documents") {
    arguments.values(flag, "A+B,C+D", help + "; join them by +, or by commas for a single value", read);
  } else if (field.name == "block_sparsity" || field.name == "ragged") {
    arguments.values(flag, "JSON", help + "; repeat the flag to sweep it", read);
  } else {
    arguments.values(flag, field.name == "name" ? "TEXT" : "A,B", help, read);
  }
}

void CaseArguments::add_to(Arguments& arguments, const std::string& help) {
  const auto set_source = [this](const std::string& value) {
    if (source_)
      throw InputError(fmt::format("got {} and {}; give one sweep. {}", in_quotes(*source_), in_quotes(value),
                                   lists_take_commas));
    source_ = value;
  };
  arguments.value("[sweep]", "FILE|PRESET|-", help, set_source);
  arguments.value("--config", "FILE|PRESET", "The same, as a flag", set_source);
  arguments.begin_group(
      "CASE FIELDS (commas sweep one; with a sweep, it overrides that field in every case)");
  for (const CaseField& field : case_fields()) add_field(arguments, field);
  arguments.end_group();
}

Sweep CaseArguments::read(const std::optional<std::string>& filter) const {
  CaseGrid overrides = fields_;
  if (!overrides.fields.empty()) overrides.filter = filter;
  try {
    if (source_) return read_sweep(*source_, overrides);
  } catch (const InputError& error) {
    // As `math` is in `--backends flash math`.
    std::error_code ignored;
    if (std::filesystem::exists(*source_, ignored) ||
        !std::string_view(error.what()).starts_with(in_quotes(*source_)))
      throw;
    throw InputError(fmt::format("{}\n{}", error.what(), lists_take_commas));
  }
  for (const char* name : {"seq_len", "head_dim"}) {
    const auto has = [&](const char* field) { return fields_.fields.contains(field); };
    if (has(name) || has("tensors") || (has("embed_dim") && name == std::string_view("head_dim")) ||
        ((has("ragged") || has("documents")) && name == std::string_view("seq_len")))
      continue;
    throw InputError(
        fmt::format("without a sweep the flags are the case, which needs {}; to change a preset, name it, as "
                    "in `quick {} ...`; to narrow `check`, use --dtypes or --passes",
                    name == std::string_view("seq_len") ? "--seq-len" : "--head-dim",
                    fields_.fields.begin()->second.path));
  }
  return sweep_of(fields_);
}

}  // namespace sdpa::app
