// JSON as people save it, and the case fields in it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include <functional>
#include "core/case.hpp"
#include "core/field_value.hpp"

namespace sdpa {

using Json = nlohmann::ordered_json;

/// Allows comments and trailing commas; refuses a duplicate key and nesting past 64. The bare Infinity and
/// NaN that Python writes become text. Throws an InputError that starts with `origin` and gives the line or
/// the path.
Json parse_json(std::string text, std::string_view origin);
/// The same, but the elements of the top level's list `key` go to `take` one by one, and are null in the
/// tree.
Json parse_json(std::string text, std::string_view origin, std::string_view key,
                const std::function<void(const Json&)>& take);
/// One line, or indented. Invalid UTF-8 is replaced, not thrown at.
std::string dump_json(const Json& value, int indent = -1);

Json field_to_json(const FieldValue& value);
/// A list or an object is read only as the case field that has one, and is otherwise an InputError.
FieldValue field_from_json(const Json& value, std::string_view field = "");

/// Every field, resolved; a case with a tensors file also has `tensors_hash`.
Json case_to_json(const Case& item);
/// Reads what case_to_json wrote, without opening the tensors file. A missing field keeps its default.
Case case_from_json(const Json& value);

}  // namespace sdpa
