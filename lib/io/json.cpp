#include "io/json.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/case_fields.hpp"
#include "core/errors.hpp"

namespace sdpa {
namespace {

constexpr std::size_t deepest_nesting = 64;

/// The index of the last character of the string or comment that starts at `at`; `at` itself for anything
/// else.
std::size_t token_end(std::string_view text, std::size_t at) {
  if (text[at] == '"') {
    for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    return at;
  }
  if (text.substr(at, 2) == "//") return std::min(text.find_first_of("\r\n", at), text.size());
  if (text.substr(at, 2) == "/*") return std::min(text.find("*/", at + 2), text.size()) + 1;
  return at;
}

/// Blanks and does not remove, so that the parser's lines and columns stay true.
void blank_trailing_commas(std::string& text) {
  char previous = 0;
  std::size_t comma = std::string::npos;
  for (std::size_t at = 0; at < text.size(); at = token_end(text, at) + 1) {
    const char letter = text[at];
    if (letter == '/' || letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n') continue;
    if ((letter == ']' || letter == '}') && comma != std::string::npos) text[comma] = ' ';
    comma = letter == ',' && previous != '[' && previous != '{' ? at : std::string::npos;
    previous = letter;
  }
}

/// Builds the tree from the parser's events. The library's own builder takes the last of two equal keys
/// silently, and its time is quadratic in the number of an object's keys.
class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit TreeBuilder(Json& root) : root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_array() override { return close(); }

  bool end_object() override {
    auto& object = levels_.back().value.get_ref<Json::object_t&>();
    object.reserve(levels_.back().members.size());
    for (auto& [name, value] : levels_.back().members) object.emplace_back(std::move(name), std::move(value));
    return close();
  }

  bool key(string_t& name) override {
    levels_.back().members.emplace_back(name, nullptr);
    if (levels_.back().keys.insert(name).second) return true;
    throw InputError(fmt::format("{}: duplicate key {}; keep one of the two", path(), in_quotes(name)));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    if (constexpr std::string_view start = "parse error at "; message.starts_with(start)) {
      message.remove_prefix(start.size());
    }
    throw InputError(printable(message.substr(0, 300)));
  }

 private:
  struct Level {
    Json value;
    std::vector<std::pair<std::string, Json>> members;
    std::set<std::string> keys;
  };

  bool add(Json value) {
    if (levels_.empty()) {
      root_ = std::move(value);
    } else if (levels_.back().value.is_array()) {
      levels_.back().value.push_back(std::move(value));
    } else {
      levels_.back().members.back().second = std::move(value);
    }
    return true;
  }

  bool open(Json container) {
    if (levels_.size() == deepest_nesting) {
      throw InputError(fmt::format("JSON is nested deeper than the limit of {}", deepest_nesting));
    }
    levels_.push_back({std::move(container), {}, {}});
    return true;
  }

  bool close() {
    Json finished = std::move(levels_.back().value);
    levels_.pop_back();
    return add(std::move(finished));
  }

  std::string path() const {
    std::string text;
    for (const Level& level : levels_) {
      text += level.value.is_array() ? fmt::format("[{}]", level.value.size())
                                     : (text.empty() ? "" : ".") + printable(level.members.back().first);
    }
    return text;
  }

  Json& root_;
  std::vector<Level> levels_;
};

std::vector<std::int64_t> lengths_from_json(const Json& list, std::string_view name) {
  if (!list.is_array() || list.empty()) throw InputError(fmt::format("{} must be a list of lengths", name));
  std::vector<std::int64_t> lengths;
  for (const Json& length : list) {
    try {
      lengths.push_back(as_integer(field_from_json(length), 0, INT32_MAX));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}[{}]: {}", name, lengths.size(), error.what()));
    }
  }
  return lengths;
}

Ragged ragged_from_json(const Json& object) {
  const std::vector<std::string> keys{"seq_lens", "kv_lens"};
  Ragged ragged;
  for (const auto& [key, list] : object.items()) {
    (as_choice(key, keys) == 0 ? ragged.seq_lens : ragged.kv_lens) = lengths_from_json(list, key);
  }
  if (ragged.seq_lens.empty()) throw InputError("seq_lens is missing");
  if (ragged.kv_lens.empty()) ragged.kv_lens = ragged.seq_lens;
  if (ragged.kv_lens.size() != ragged.seq_lens.size()) {
    throw InputError(fmt::format("seq_lens has {} lengths and kv_lens {}; they must have as many",
                                 ragged.seq_lens.size(), ragged.kv_lens.size()));
  }
  return ragged;
}

}  // namespace

Json parse_json(std::string text, std::string_view origin) {
  try {
    if (trim(text).empty()) throw InputError("the file is empty");
    // The parser would take a zero byte for the end of the text.
    if (text.find('\0') != std::string::npos) throw InputError("not JSON: it holds a zero byte");
    blank_trailing_commas(text);
    Json root;
    TreeBuilder builder(root);
    Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return root;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", printable(origin), error.what()));
  }
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json field_to_json(const FieldValue& value) {
  return std::visit(
      []<typename Type>(const Type& held) -> Json {
        if constexpr (std::is_same_v<Type, std::monostate>) {
          return nullptr;
        } else if constexpr (std::is_same_v<Type, Ragged>) {
          return {{"seq_lens", held.seq_lens}, {"kv_lens", held.kv_lens}};
        } else {
          return held;
        }
      },
      value);
}

FieldValue field_from_json(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float() || (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX)) {
    return value.get<double>();
  }
  if (value.is_number()) return value.get<std::int64_t>();
  if (value.is_object()) return ragged_from_json(value);
  throw InputError("got a list, expected a single value");
}

Json case_to_json(const Case& item) {
  Json object = Json::object();
  for (const CaseField& field : case_fields())
    object[std::string(field.name)] = field_to_json(field.get(item));
  if (!item.tensors_hash.empty()) object["tensors_hash"] = item.tensors_hash;
  return object;
}

Case case_from_json(const Json& value) {
  if (!value.is_object()) throw InputError("case: expected an object");
  Case item;
  for (const CaseField& field : case_fields()) {
    try {
      if (const auto found = value.find(field.name); found != value.end())
        field.set(item, field_from_json(*found));
    } catch (const InputError& error) {
      throw InputError(fmt::format("case.{}: {}", field.name, error.what()));
    }
  }
  if (const auto hash = value.find("tensors_hash"); hash != value.end()) {
    item.tensors_hash = to_text(field_from_json(*hash));
  }
  if (item.tensors.empty()) item.problem.mask = generated_mask_shape(item.mask, item.problem);
  return item;
}

}  // namespace sdpa
