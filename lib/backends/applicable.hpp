// The backends and the caches that can be applied inside a PyTorch program.
#pragma once

#include <string>
#include <string_view>

#include "sdpa/tensor.hpp"

namespace sdpa {

/// Ours, and PyTorch's own kernels.
bool is_applicable(std::string_view backend);
/// With the names that are.
std::string why_not_applicable(std::string_view backend);
/// Any spelling that a sweep's kv_dtype takes. Throws an InputError for another.
DType cache_dtype_named(const std::string& name);

}  // namespace sdpa
