// Element types, and exact conversion to and from double.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "sdpa/tensor.hpp"

namespace sdpa {

std::string_view name_of(DType dtype);
std::int64_t size_of(DType dtype);
inline bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
inline bool is_floating(DType dtype) { return dtype != DType::boolean && dtype != DType::int32; }

/// Reads consecutive elements, starting `offset` elements from `data`.
void load_elements(const void* data, DType dtype, std::int64_t offset, std::span<double> values);
/// Rounds to nearest, ties to even, in one step.
void store_elements(void* data, DType dtype, std::int64_t offset, std::span<const double> values);

double load_element(const void* data, DType dtype, std::int64_t offset);
void store_element(void* data, DType dtype, std::int64_t offset, double value);
double round_to(DType dtype, double value);

}  // namespace sdpa
