#include "core/encodings/json.hpp"

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include <utility>
#include "core/case_fields.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::size_t deepest_nesting = 64;

/// Builds the tree from RapidJSON's events. nlohmann's own parser has no trailing commas, takes the last of
/// two equal keys silently, and needs time quadratic in the number of an object's keys.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  TreeBuilder(Json& root, std::string_view taken_key, const std::function<void(const Json&)>& take)
      : root_(root), taken_key_(taken_key), take_(take) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how RapidJSON finds them.
  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool Int(int value) { return add(value); }
  bool Uint(unsigned value) { return add(value); }
  bool Int64(std::int64_t value) { return add(value); }
  bool Uint64(std::uint64_t value) { return add(value); }
  bool Double(double value) { return std::isfinite(value) ? add(value) : add(fmt::to_string(value)); }
  bool String(const char* text, unsigned size, bool /*copy*/) { return add(std::string(text, size)); }
  bool StartObject() { return open(Json::object()); }
  bool StartArray() { return open(Json::array()); }
  bool EndArray(unsigned /*size*/) { return close(); }

  bool EndObject(unsigned size) {
    auto& object = levels_.back().value.get_ref<Json::object_t&>();
    object.reserve(size);
    for (auto& [name, value] : levels_.back().members) object.emplace_back(std::move(name), std::move(value));
    return close();
  }

  bool Key(const char* text, unsigned size, bool /*copy*/) {
    const std::string& name = levels_.back().members.emplace_back(std::string(text, size), nullptr).first;
    if (levels_.back().keys.insert(name).second) return true;
    throw InputError(fmt::format("{}: duplicate key {}; keep one of the two", path(), in_quotes(name)));
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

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
      if (take_ && levels_.size() == 2 && levels_[0].value.is_object() &&
          levels_[0].members.back().first == taken_key_)
        take_(std::exchange(value, nullptr));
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
  std::string_view taken_key_;
  const std::function<void(const Json&)>& take_;
  std::vector<Level> levels_;
};

/// RapidJSON's words, but for two faults where they would mislead.
const char* explain(rapidjson::ParseErrorCode code, std::string_view rest) {
  if (code == rapidjson::kParseErrorUnspecificSyntaxError) return "a comment is malformed, or never closed";
  if (code == rapidjson::kParseErrorStringInvalidEncoding && rest.substr(0, 1) < " ")
    return "text holds a line break or a tab; close its quote, or escape that character";
  return rapidjson::GetParseError_En(code);
}

std::vector<std::int64_t> lengths_from_json(const Json& list, std::string_view name, std::int64_t least = 0) {
  if (!list.is_array() || list.empty()) throw InputError(fmt::format("{} must be a list of lengths", name));
  std::vector<std::int64_t> lengths;
  for (const Json& length : list) {
    try {
      lengths.push_back(as_integer(field_from_json(length), least, INT32_MAX));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}[{}]: {}", name, lengths.size(), error.what()));
    }
  }
  return lengths;
}

BlockSparsity sparsity_from_json(const Json& object) {
  const std::vector<std::string> keys{"block", "keep"};
  std::array<std::string, 2> parts;
  for (const auto& [key, value] : object.items()) {
    if (value.is_structured())
      throw InputError(
          fmt::format("{} must be one number; to sweep it, list several objects", printable(key)));
    parts.at(as_choice(key, keys)) = to_text(field_from_json(value));
  }
  for (std::size_t i = 0; i < parts.size(); ++i)
    if (parts[i].empty()) throw InputError(keys[i] + R"( is missing; expected {"block": 128, "keep": 0.25})");
  return as_block_sparsity(parts[0] + ':' + parts[1]);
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
  return parse_json(std::move(text), origin, "", {});
}

Json parse_json(std::string text, std::string_view origin, std::string_view key,
                const std::function<void(const Json&)>& take) {
  try {
    if (trim(text).empty()) throw InputError("the file is empty");
    // The parser would take a zero byte for the end of the text.
    if (text.find('\0') != std::string::npos) throw InputError("not JSON: it holds a zero byte");
    // A lone carriage return ends a line too, and so a comment.
    for (char& letter : text) letter = letter == '\r' && (&letter)[1] != '\n' ? '\n' : letter;
    using namespace rapidjson;
    constexpr unsigned options = kParseCommentsFlag | kParseTrailingCommasFlag | kParseNanAndInfFlag |
                                 kParseFullPrecisionFlag | kParseValidateEncodingFlag;
    Json root;
    TreeBuilder builder(root, key, take);
    MemoryStream stream(text.data(), text.size());
    const ParseResult result = Reader().Parse<options>(stream, builder);
    if (result) return root;
    const std::string_view before = std::string_view(text).substr(0, result.Offset());
    const std::string_view rest = std::string_view(text).substr(before.size());
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    const std::string place = trim(rest).empty()
                                  ? "where the file ends"
                                  : (line.empty() ? "where the line ends" : "at " + in_quotes(line));
    throw InputError(fmt::format("line {}, column {}, {}: {}", std::ranges::count(before, '\n') + 1,
                                 before.size() - before.rfind('\n'), place, explain(result.Code(), rest)));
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
        } else if constexpr (std::is_same_v<Type, Documents>) {
          return held.lengths;
        } else if constexpr (std::is_same_v<Type, BlockSparsity>) {
          return {{"block", held.block}, {"keep", held.keep}};
        } else {
          return held;
        }
      },
      value);
}

FieldValue field_from_json(const Json& value, std::string_view field) {
  if (field == "ragged" && value.is_object()) return ragged_from_json(value);
  if (field == "block_sparsity" && value.is_object()) return sparsity_from_json(value);
  if (field == "documents" && value.is_array()) return Documents{lengths_from_json(value, "lengths", 1)};
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float() || (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX)) {
    return value.get<double>();
  }
  if (value.is_number()) return value.get<std::int64_t>();
  throw InputError(
      fmt::format("got {}, expected a single value", value.is_object() ? "an object" : "a list"));
}

Json case_to_json(const Case& item) {
  Json object = Json::object();
  for (const CaseField& field : case_fields())
    object[std::string(field.name)] = field_to_json(field.get(item));
  if (!item.tensors_hash.empty()) object["tensors_hash"] = item.tensors_hash;
  if (!item.mask_mod.empty()) object["mask_mod"] = item.mask_mod;
  return object;
}

Case case_from_json(const Json& value) {
  if (!value.is_object()) throw InputError("case: expected an object");
  Case item;
  for (const CaseField& field : case_fields()) {
    try {
      if (const auto found = value.find(field.name); found != value.end())
        field.set(item, field_from_json(*found, field.name));
    } catch (const InputError& error) {
      throw InputError(fmt::format("case.{}: {}", field.name, error.what()));
    }
  }
  if (const auto hash = value.find("tensors_hash"); hash != value.end()) {
    item.tensors_hash = to_text(field_from_json(*hash));
  }
  if (const auto mask = value.find("mask_mod"); mask != value.end())
    item.mask_mod = to_text(field_from_json(*mask));
  if (item.tensors.empty()) item.problem.mask = generated_mask_shape(item.mask, item.problem);
  return item;
}

}  // namespace sdpa
