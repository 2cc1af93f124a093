// Which backend won a case.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/row.hpp"

namespace sdpa {

/// The name and the id, which together tell a case from every other.
std::string case_key(const Row& row);
/// The runs of consecutive rows that share a case.
std::vector<std::span<const Row>> split_into_cases(std::span<const Row> rows);

/// Correct, and with a time.
bool is_timed(const Row& row);

/// The correct row of least mean time, followed by those that the repetitions cannot tell from it. Empty if
/// no correct row has a time.
std::vector<const Row*> fastest_rows(std::span<const Row> one_case);

}  // namespace sdpa
