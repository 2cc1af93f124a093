#pragma once

#include <vector>

#include "core/case.hpp"

namespace sdpa {

/// Keeps the cases whose name or id has a match of an ECMAScript pattern.
/// Throws an InputError if it is no pattern, or matches nothing.
void keep_matching_cases(std::vector<Case>& cases, const std::string& pattern);
bool name_matches(const std::string& name, const std::string& pattern);

}  // namespace sdpa
