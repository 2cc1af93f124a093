#include "reference/judgement.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "core/dtype.hpp"
#include "support/pieces.hpp"

namespace sdpa {
namespace {

/// A value is not finite if its exponent bits are all set.
template <typename Bits>
std::int64_t count_exponent_set(const TensorView& view) {
  const DTypeTraits& traits = traits_of(view.dtype);
  const auto exponent = static_cast<Bits>(((1ULL << traits.exponent_bits()) - 1) << (traits.precision - 1));
  const std::span values(static_cast<const Bits*>(view.data),
                         static_cast<std::size_t>(element_count(view.shape)));
  std::int32_t count = 0;  // Enough for a piece, and twice as many fit in a vector.
#pragma omp simd reduction(+ : count)
  for (std::size_t i = 0; i < values.size(); ++i) count += (values[i] & exponent) == exponent ? 1 : 0;
  return count;
}

std::int64_t count_in_piece(const TensorView& view) {
  const std::span bytes(static_cast<const std::uint8_t*>(view.data),
                        static_cast<std::size_t>(byte_size(view)));
  if (view.dtype == DType::float8_e4m3)
    return std::ranges::count_if(bytes, [](std::uint8_t bits) { return (bits & 0x7f) == 0x7f; });
  if (has_blocks(view.dtype)) {
    std::int64_t scales = 0;
    const std::int64_t count = element_count(view.shape), block = traits_of(view.dtype).block;
    // Only its scale can spoil a block, and that shows in any of its elements.
    for (std::int64_t at = 0; at < count; at += block)
      scales += std::isfinite(load_element(view.data, view.dtype, at)) ? 0 : 1;
    return scales;
  }
  constexpr std::array by_size{count_exponent_set<std::uint8_t>, count_exponent_set<std::uint16_t>,
                               count_exponent_set<std::uint32_t>, count_exponent_set<std::uint64_t>};
  return by_size.at(std::countr_zero(static_cast<unsigned>(size_of(view.dtype))))(view);
}

}  // namespace

std::int64_t count_non_finite(const TensorView& view, ThreadPool& pool) {
  if (!view || view.dtype == DType::int8) return 0;
  std::atomic<std::int64_t> sum = 0;
  for_each_piece(pool, element_count(view.shape), [&](std::int64_t first, std::int64_t count) {
    sum += count_in_piece(TensorView::contiguous(address_in(view, first), view.dtype, {1, 1, 1, count}));
  });
  return sum;
}

}  // namespace sdpa
