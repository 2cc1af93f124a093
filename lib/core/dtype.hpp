// The one table of element types, and exact conversion to and from double.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "sdpa/tensor.hpp"

namespace sdpa {

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  std::string_view aliases;           ///< Other spellings that people type, with spaces between them.
  std::string_view safetensors_code;  ///< Empty for the quantised types: files hold their source values.
  std::uint8_t dlpack_code;
  std::int64_t bytes;  ///< Of one block.
  std::int64_t block;  ///< The elements that share a scale within a row: 1, but for the types in blocks.
  /// For a type with one scale for the tensor, what its largest magnitude is stored as. Otherwise zero.
  double full_scale;
  int precision;  ///< The significand's bits, the hidden one included. Zero if the type is not floating.
  void (*load)(const void* data, std::int64_t offset, std::span<double> values);
  void (*store)(void* data, std::int64_t offset, std::span<const double> values, float scale);
  /// Flipping `sign_mask` in each of a block's bytes from `first_sign` up to `end_sign` negates it.
  std::int64_t first_sign, end_sign;
  std::uint8_t sign_mask;

  int exponent_bits() const { return 8 * static_cast<int>(bytes) - precision; }
  double largest() const;
  double smallest_subnormal() const;
};

/// In the order of DType.
std::span<const DTypeTraits> all_dtypes();
/// Those of the plugin interface's first version.
inline constexpr std::array basic_dtypes{DType::float32, DType::float16, DType::bfloat16, DType::float64};
/// What `kv_dtype` and `v_dtype` can be, besides the dtype itself.
inline constexpr std::array cache_dtypes{DType::float16,     DType::bfloat16, DType::float8_e4m3,
                                         DType::float8_e5m2, DType::int8,     DType::q8_0,
                                         DType::q4_0,        DType::mxfp4,    DType::nvfp4};

inline const DTypeTraits& traits_of(DType dtype) { return all_dtypes()[static_cast<std::size_t>(dtype)]; }
inline std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
inline std::int64_t size_of(DType dtype) { return traits_of(dtype).bytes; }
/// `elements` is whole blocks.
inline std::int64_t bytes_of(DType dtype, std::int64_t elements) {
  return elements / traits_of(dtype).block * size_of(dtype);
}
inline bool has_blocks(DType dtype) { return traits_of(dtype).block > 1; }
inline bool has_scale(DType dtype) { return traits_of(dtype).full_scale > 0; }
inline bool is_quantised(DType dtype) { return has_blocks(dtype) || has_scale(dtype); }
/// Whether its elements are the numbers themselves.
inline bool is_floating(DType dtype) { return traits_of(dtype).precision > 0 && !is_quantised(dtype); }
inline bool is_half(DType dtype) { return is_floating(dtype) && size_of(dtype) == 2; }

/// Reads consecutive elements, starting `offset` elements from `data`. A tensor's scale is not applied.
inline void load_elements(const void* data, DType dtype, std::int64_t offset, std::span<double> values) {
  traits_of(dtype).load(data, offset, values);
}
/// Rounds to nearest, ties to even, in one step. A type in blocks takes whole ones, and has its own rule.
inline void store_elements(void* data, DType dtype, std::int64_t offset, std::span<const double> values) {
  traits_of(dtype).store(data, offset, values, 1);
}
/// The same for a type with a scale for the tensor, by which it divides in float32. Finite values saturate.
inline void store_scaled(void* data, DType dtype, std::int64_t offset, std::span<const double> values,
                         float scale) {
  traits_of(dtype).store(data, offset, values, scale);
}
/// In place, of whole blocks.
void negate_elements(void* data, DType dtype, std::int64_t offset, std::int64_t count);

double load_element(const void* data, DType dtype, std::int64_t offset);
void store_element(void* data, DType dtype, std::int64_t offset, double value);
double round_to(DType dtype, double value);

}  // namespace sdpa
