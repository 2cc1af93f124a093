#pragma once

#include "core/encodings/json.hpp"

namespace sdpa {

/// One line for each key and each case, as one would write it.
std::string format_sweep(const Json& sweep);

}  // namespace sdpa
