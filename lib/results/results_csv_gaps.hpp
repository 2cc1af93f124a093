// Cells that were emptied or removed from a results.csv. Both functions take a row as in results.json.
#pragma once

#include "core/encodings/json.hpp"

namespace sdpa {

/// Takes the case fields that the row lacks from its id.
void fill_case_from_id(Json& row);

/// Throws an InputError that names the columns which the row lacks, and which would otherwise read as 0 or as
/// a default.
void check_no_gaps(const Json& row);

}  // namespace sdpa
