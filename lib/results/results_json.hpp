// results.json. Readers ignore keys that they do not know, so adding one needs no new version.
#pragma once

#include <string>
#include <string_view>

#include "core/encodings/json.hpp"
#include "results/results.hpp"

namespace sdpa {

constexpr int results_format_version = 1;

/// JSON has no infinity or NaN; they are written as "inf", "-inf" and "nan".
Json row_to_json(const Row& row);
/// Throws an InputError that gives the key at fault.
Row row_from_json(const Json& value);

std::string results_to_json(const Results& results);
/// Throws an InputError that starts with `origin`.
Results results_from_json(std::string text, std::string_view origin);

}  // namespace sdpa
