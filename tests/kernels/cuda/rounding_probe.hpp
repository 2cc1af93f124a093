#pragma once

#include <cstdint>

#include "kernels/common/params.hpp"

namespace sdpa::test {

/// Stores each value as the kernels store a single element.
void store_rounded(const float* values, std::int64_t count, kernels::Element element, void* results,
                   void* stream);

/// Widens 256 bytes as the kernels widen a tile. `to` is float32 or a half type.
void widen_256(const void* bytes, kernels::Element from, kernels::Element to, void* results, void* stream);

}  // namespace sdpa::test
