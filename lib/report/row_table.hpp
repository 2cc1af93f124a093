#pragma once

#include <span>

#include "core/row.hpp"
#include "report/table.hpp"

namespace sdpa {

/// What speed-ups in stored results are given against.
std::string baseline_of(std::span<const Row> rows);

/// One line for each row, with the winners in a good tone. Columns with nothing in them are left out.
Table row_table(std::span<const Row> rows);

}  // namespace sdpa
